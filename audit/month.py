"""The month that is closed, the history before it, and values in time."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

BERLIN = ZoneInfo("Europe/Berlin")
HOUR = timedelta(hours=1)
QUARTER = timedelta(minutes=15)
DAYS = 31
WITH_CLOCK_CHANGE = (date(2025, 3, 1), date(2025, 10, 1))


class Value(NamedTuple):
    start: datetime
    end: datetime
    amount: Decimal


class Span(NamedTuple):
    """A half-open range of instants. It holds the values that start in it."""

    start: datetime
    end: datetime

    def of(self, values):
        return [value for value in values if self.start <= value.start < self.end]

    def outside(self, values):
        return [value for value in values if not self.start <= value.start < self.end]

    def amount_of(self, values):
        """One value for the whole span, as a monthly amount states it."""
        return Value(self.start, self.end, total(self.of(values)))


@dataclass(frozen=True)
class Month:
    """Days are counted from 0 at the month's first. Those of the history are negative."""

    first: date
    history_days: int

    def date(self, day):
        return self.first + timedelta(day)

    def days(self, first, end, sparte="STROM"):
        """The span from the start of one day to that of another. A Gastag begins at 06:00."""
        clock = time(6 if sparte == "GAS" else 0)
        edges = (datetime.combine(self.date(day), clock, BERLIN) for day in (first, end))
        return Span(*(edge.astimezone(UTC) for edge in edges))

    def span(self, sparte="STROM"):
        return self.days(0, DAYS, sparte)

    def day_of(self, instant, sparte="STROM"):
        local = instant.astimezone(BERLIN) - (6 if sparte == "GAS" else 0) * HOUR
        return (local.date() - self.first).days

    @property
    def period(self):
        return {"period_from": str(self.date(0)), "period_to": str(self.date(DAYS - 1))}


def total(values):
    return sum((value.amount for value in values), Decimal(0))


def scaled(values, factor):
    return [Value(start, end, amount * Decimal(factor)) for start, end, amount in values]


def set_to(values, amount):
    return [Value(start, end, Decimal(amount)) for start, end, _ in values]


def added(one, other):
    return [Value(a.start, a.end, a.amount + b.amount) for a, b in zip(one, other, strict=True)]


def tariff_of(value):
    """HT is from 06:00 to 22:00, and NT the rest."""
    return "ht" if 6 <= value.start.astimezone(BERLIN).hour < 22 else "nt"


def in_tariff(values, tariff):
    return [value for value in values if tariff_of(value) == tariff]
