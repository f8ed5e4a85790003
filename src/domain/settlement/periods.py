"""The periods that figures are asked for, and their division by the Berlin calendar."""

from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from typing import Self

import numpy as np

from domain.arrays import Ints, Mask, unroll
from domain.calendar import (
    HOUR_US,
    day_start_us,
    day_starts_us,
    days_of,
    month_starts_us,
    months_of,
)
from domain.series import Series
from domain.spans import Spans


@dataclass(frozen=True)
class Period:
    """A range of time. If it was given in days, gas has bounds of its own, six hours later."""

    from_us: int
    to_us: int
    gas_from_us: int
    gas_to_us: int

    @classmethod
    def between(cls, from_us: int, to_us: int) -> Self:
        return cls(from_us, to_us, from_us, to_us)

    @classmethod
    def of_days(cls, first: date, last: date) -> Self:
        """Both days belong to it."""
        days = (first, last + timedelta(days=1))
        return cls(*(day_start_us(day, gas=gas) for gas in (False, True) for day in days))

    @classmethod
    def of_month(cls, year: int, month: int) -> Self:
        following = date(year + month // 12, month % 12 + 1, 1)
        return cls.of_days(date(year, month, 1), following - timedelta(days=1))

    def windows(self, series: Series) -> Spans:
        starts_us = np.where(series.gas, self.gas_from_us, self.from_us)
        return Spans(series.ids, starts_us, np.where(series.gas, self.gas_to_us, self.to_us))


class Resolution(StrEnum):
    QUARTER_HOUR = "QUARTER_HOUR"
    HOUR = "HOUR"
    DAY = "DAY"
    MONTH = "MONTH"
    YEAR = "YEAR"

    def buckets(self, windows: Spans, gas: Mask) -> Spans:
        """The windows cut at the calendar's edges. The first and last of each may be short."""
        firsts = self._numbers(windows.starts_us, gas)
        window, nth = unroll(self._numbers(windows.ends_us - 1, gas) - firsts + 1)
        numbers, gas = firsts[window] + nth, gas[window]
        return Spans(
            windows.keys[window],
            np.maximum(self._starts_us(numbers, gas), windows.starts_us[window]),
            np.minimum(self._starts_us(numbers + 1, gas), windows.ends_us[window]),
        )

    def count_in(self, period: Period) -> int:
        """How many buckets a location has, give or take one for gas."""
        first, last = self._numbers(np.array([period.from_us, period.to_us - 1]), np.zeros(2, bool))
        return int(last - first + 1)

    def _numbers(self, instants_us: Ints, gas: Mask) -> Ints:
        if self is Resolution.DAY:
            return days_of(instants_us, gas)
        if self in _MONTHS:
            return months_of(instants_us, gas) // _MONTHS[self]
        return instants_us // _LENGTHS_US[self]

    def _starts_us(self, numbers: Ints, gas: Mask) -> Ints:
        if self is Resolution.DAY:
            return day_starts_us(numbers, gas)
        if self in _MONTHS:
            return month_starts_us(numbers * _MONTHS[self], gas)
        return numbers * _LENGTHS_US[self]


_MONTHS = {Resolution.MONTH: 1, Resolution.YEAR: 12}
_LENGTHS_US = {Resolution.QUARTER_HOUR: HOUR_US // 4, Resolution.HOUR: HOUR_US}
