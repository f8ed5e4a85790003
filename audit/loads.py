"""What each kind of customer truly draws or feeds in.

A load takes a random generator and the month, and gives a function of the day. That in turn gives
the day's power, in kW or m³ an hour, as a function of the hour on Berlin's clock.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from audit.month import BERLIN, DAYS, HOUR, QUARTER, Value

_HOLIDAYS = {(1, 1), (1, 6), (8, 15), (10, 3), (10, 31)}


@dataclass(frozen=True)
class Kind:
    name: str
    load: Callable
    obis: str = "1-1:1.29.0"
    sparte: str = "STROM"
    direction: str = "import"
    step: timedelta = QUARTER

    def values(self, rng, month):
        """The history and the month, to three decimals."""
        power_on, values, hours = self.load(rng, month), [], self.step / HOUR
        for day in range(-month.history_days, DAYS):
            power_at, (start, end) = power_on(day), month.days(day, day + 1, self.sparte)
            while start < end:
                local = start.astimezone(BERLIN)
                thousandths = round(power_at(local.hour + local.minute / 60) * hours * 1000)
                values.append(Value(start, start + self.step, Decimal(thousandths).scaleb(-3)))
                start += self.step
        return values


def _bump(hour, middle, width):
    return math.exp(-(((hour - middle) / width) ** 2))


def _summer(date):
    """1 in the middle of summer, and -1 in the middle of winter."""
    return math.cos((date.timetuple().tm_yday - 190) / 365 * math.tau)


def _time_off(rng, month):
    """One or two weeks, in the history or in the month."""
    first = rng.randrange(7 - month.history_days, DAYS - 7)
    return range(first, first + rng.choice((7, 14)))


def _household(rng, month):
    size, standby, away = rng.uniform(0.6, 1.6), rng.uniform(0.06, 0.15), _time_off(rng, month)

    def on(day):
        activity = 0 if day in away else size * rng.lognormvariate(0, 0.3)

        def at(hour):
            usual = 0.5 * _bump(hour, 7.5, 1.5) + 0.4 * _bump(hour, 13, 3) + _bump(hour, 19, 2.5)
            oven = 2.5 if rng.random() < 0.05 * usual else 0
            return (standby + activity * (usual + oven)) * rng.uniform(0.6, 1.4)

        return at

    return on


def _factory(rng, month):
    shift_kw, idle, closed = rng.uniform(60, 900), rng.uniform(0.02, 0.15), _time_off(rng, month)

    def on(day):
        date = month.date(day)
        works = date.weekday() < 5 and (date.month, date.day) not in _HOLIDAYS and day not in closed
        output = rng.uniform(0.8, 1.1) if works else 0
        return lambda hour: shift_kw * (idle + output * (6 <= hour < 22)) * rng.uniform(0.9, 1.1)

    return on


def _solar(rng, month):
    peak_kw = rng.choice((8, 30, 250))

    def on(day):
        summer, weather = _summer(month.date(day)), rng.choice((0.05, 0.1, 0.3, 0.6, 0.9, 1))
        half_day, noon_kw = 6 + 2 * summer, peak_kw * weather * (0.6 + 0.25 * summer)
        return lambda hour: (
            noon_kw * max(0, 1 - ((hour - 12.5) / half_day) ** 2) * rng.uniform(0.7, 1)
        )

    return on


def _heating(rng, month):
    """It follows the weather, and some houses draw nothing at all on warm days."""
    kw_per_degree, hot_water = rng.choice((0.3, 1, 12)), rng.choice((0, 1))
    spell = 0

    def on(day):
        nonlocal spell
        spell = 0.7 * spell + rng.gauss(0, 2)
        degrees = max(0, 15 - (9.5 + 9.5 * _summer(month.date(day - 10)) + spell)) + hot_water
        return lambda hour: (
            kw_per_degree * degrees * (0.7 + _bump(hour, 7, 3)) * rng.uniform(0.8, 1.2)
        )

    return on


def _water(rng, month):
    away = _time_off(rng, month)
    return lambda day: lambda hour: 0 if day in away or hour < 6 else rng.expovariate(50)


def _constant(rng, month):
    kw = rng.choice((0.2, 1, 4))
    return lambda day: lambda hour: kw


HOUSEHOLD = Kind("household", _household)
FACTORY = Kind("factory", _factory)
SOLAR = Kind("solar", _solar, "1-1:2.29.0", direction="export")
GAS = Kind("gas", _heating, "7-20:99.33.17", "GAS", step=HOUR)
HEAT = Kind("heat", _heating, "6-1:1.29.0", "WAERME", step=HOUR)
WATER = Kind("water", _water, "8-1:1.29.0", "WASSER", step=HOUR)
CONSTANT = Kind("constant", _constant)
