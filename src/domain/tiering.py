"""What belongs in the cold tier, and when its files are worth merging."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from domain.calendar import day_starts_us, days_of, month_starts_us, months_of

MAX_OPEN_MONTH_FILES = 48
"""A month that still grows is merged only once late data has added many files to its daily ones."""

_STROM, _GAS = np.array([False]), np.array([True])


@dataclass(frozen=True)
class Tiering:
    lag_days: int
    step_days: int
    file_bytes: int

    def watermark_us(self, now_us: int) -> int:
        """The Berlin midnight before which an interval must start to be due."""
        days = days_of(np.array([now_us]), _STROM) - self.lag_days
        return int(day_starts_us(days - days % self.step_days, _STROM)[0])

    def step_end_us(self, earliest_due_us: int, watermark_us: int) -> int:
        """A backlog is archived a month at a time, so that an interrupted cycle loses little."""
        month = months_of(np.array([earliest_due_us]), _STROM)
        return min(int(month_starts_us(month + 1, _STROM)[0]), watermark_us)

    def wants_compaction(self, month: int, sizes_bytes: Sequence[int], watermark_us: int) -> bool:
        """Whether the month has more files than its size calls for."""
        spare_files = len(sizes_bytes) - 1 - sum(sizes_bytes) // self.file_bytes
        settled = month_starts_us(np.array([month + 1]), _GAS)[0] <= watermark_us
        return spare_files > (0 if settled else MAX_OPEN_MONTH_FILES)
