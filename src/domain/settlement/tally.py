"""Totals, and how far they can be relied on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from domain.arrays import Codes, Ints, Mask
from domain.energy.sheet import Energy
from domain.grades import grade
from domain.lazy import lazy
from domain.settlement.summary import Totals, percentages, time_within, totals_of
from domain.spans import Spans
from domain.vocabulary import ERRORS, Finding, Grade


@dataclass(frozen=True)
class Tally:
    """One entry for each period in every array."""

    totals: Totals
    covered_us: Ints
    lengths_us: Ints

    @classmethod
    def of(cls, energy: Energy, periods: Spans) -> Self:
        covered_us = time_within(energy.covered, periods)
        return cls(totals_of(energy.runs, periods), covered_us, periods.ends_us - periods.starts_us)

    @property
    def coverage_pct(self) -> pa.Array:
        return percentages(self.covered_us, self.lengths_us)

    @property
    def doubted(self) -> Mask:
        return self.totals.doubted

    @lazy
    def grades(self) -> Codes:
        # A gap that a delivery had may since have been filled, so gaps are judged by coverage.
        in_error = self.doubted | (self.covered_us < self.lengths_us)
        warnings = self.totals.findings & np.uint16(~ERRORS)
        return grade(warnings | in_error * int(Finding.V01), self.covered_us, self.lengths_us)

    @property
    def blocked(self) -> Mask:
        return self.doubted | np.equal(self.grades, Grade.F)
