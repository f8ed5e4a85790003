"""The locations and days of a run, and random rows for them. Both tenants use the same ids."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

TENANTS = ("north", "south")
"""The webhook and Kafka write for the first alone."""
LOCATIONS = [f"5{number:03}4619305" for number in range(100)]
BUSY = LOCATIONS[:70:10]
"""Most writes meet here. They lie in several blocks of series, which have locks of their own."""
ERASED = dict(zip(TENANTS, BUSY[1:], strict=False))
"""Each tenant erases one, which the other keeps."""
IMPORT, EXPORT = "1-1:1.29.0", "1-1:2.29.0"
QUARTER_SECS, HOUR_SECS = 900, 3600

_BERLIN = ZoneInfo("Europe/Berlin")
_QUALITIES = ["MEASURED"] * 8 + ["ESTIMATED", "FAULTY"]


@dataclass(frozen=True)
class Portfolio:
    began: int
    """Like all times here, in Unix seconds."""

    @property
    def stretches(self):
        """Consecutive Berlin midnights: old ones around a month's end, and recent ones.

        The first stretch is due for the archive at once, and the second stays in the hot tier.
        """
        today = instant(self.began).astimezone(_BERLIN).date()
        first = (today - timedelta(40)).replace(day=1)
        old = [first + timedelta(days) for days in (-1, 0, 1)]
        return [
            list(map(_midnight, days)) for days in (old, [today - timedelta(n) for n in (3, 2)])
        ]

    @property
    def everything(self):
        return self.stretches[0][0], self.stretches[-1][-1]

    def days(self, random):
        """From one midnight to a later one."""
        return sorted(random.sample([at for edges in self.stretches for at in edges], 2))

    def one_day(self, random):
        edges = random.choice(self.stretches)
        place = random.randrange(len(edges) - 1)
        return edges[place], edges[place + 1]

    def hours(self, random, most):
        """Up to so many whole hours in a row, two times in three of the old ones."""
        [edges] = random.choices(self.stretches, [2, 1])
        start = random.randrange(edges[0], edges[-1], HOUR_SECS)
        return start, min(start + random.randint(1, most) * HOUR_SECS, edges[-1])

    def rows(self, random, locations, most_hours):
        start, end = self.hours(random, most_hours)
        step = random.choice([QUARTER_SECS, QUARTER_SECS, HOUR_SECS])
        obis_code = random.choice([IMPORT, IMPORT, EXPORT])
        return [
            [location, obis_code, at, at + step, quantity(random), random.choice(_QUALITIES)]
            for location in locations
            for at in range(start, end, step)
        ]

    def past_version_us(self, random):
        """One of so few whole minutes that deliveries tie."""
        return (self.began // 60 - random.randint(1, 4)) * 60 * 10**6

    def version_us(self, random):
        """None, a past one, or seldom one that lies ahead and that a correction must outrank."""
        past_us = self.past_version_us(random)
        return random.choices([None, past_us, past_us + 12 * HOUR_SECS * 10**6], [12, 7, 1])[0]


def quantity(random):
    """In millionths, and too small to be taken for a spike."""
    return random.randrange(1, 5 * 10**6)


def kwh(millionths):
    return format(Decimal(millionths).scaleb(-6), "f")


def millionths(kwh):
    exact = Decimal(kwh).scaleb(6)
    assert exact == int(exact), f"{kwh} has more than six decimals"
    return int(exact)


def instant(seconds=0, *, us=0):
    return datetime.fromtimestamp(seconds, UTC) + timedelta(microseconds=us)


def to_us(text):
    return (datetime.fromisoformat(text) - instant()) // timedelta(microseconds=1)


def _midnight(day: date):
    return int(datetime.combine(day, time(), _BERLIN).timestamp())
