"""The rules, applied to stored values in two steps, since V04 looks further back than the rest."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from domain.plausibility import Capacities, Peaks, SpikeCheck
from domain.runs import Runs
from domain.series import Series
from domain.thresholds import Thresholds
from domain.validation import validate
from domain.vocabulary import DOUBTS, Finding, Sparte


@dataclass(frozen=True)
class Revalidation:
    """Both steps take runs that are packed and in order, and give such runs."""

    series: Series
    thresholds: Mapping[Sparte, Thresholds]
    capacities: Capacities

    def with_doubts(self, days: Runs) -> Runs:
        """Whole days, with no findings but the doubts raised on delivery and the spikes found now.

        The peaks come from these days. The stored ones have no history, and would let later
        deliveries change the verdict. Register states are no power, and vouch for nothing.
        """
        findings = days.cells.findings & np.uint16(DOUBTS)
        energies = days.cells.findings & int(Finding.V10) == 0
        if energies.any():
            spikes, _ = self._check(days.where(energies).packed(), peak_kw=0).run()
            findings[np.flatnonzero(energies)[spikes]] |= np.uint16(Finding.V04)
        return days.with_findings(findings)

    def with_other_findings(self, runs: Runs, now_us: int) -> Runs:
        if not len(runs):
            return runs
        # The spikes are marked already, and an endless peak lets the check add none.
        return validate(self._check(runs, peak_kw=np.inf), now_us).runs

    def _check(self, runs: Runs, peak_kw: float) -> SpikeCheck:
        series = self.series[np.isin(self.series.ids, runs.series_ids)]
        runs = runs.cut_at_days(series.gas[series.index_of(runs.series_ids)])
        peaks = Peaks(np.full(len(series), peak_kw, np.float64), np.zeros(len(series), np.int64))
        previous_kw = np.zeros(len(series))
        return SpikeCheck(runs, series, peaks, self.thresholds, previous_kw, self.capacities)
