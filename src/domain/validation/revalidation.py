"""The rules, applied to stored values in two steps, since V04 looks further back than the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from domain.arrays import Mask
from domain.calendar import EARLIEST_US, LATEST_US
from domain.calendar_spans import as_time, days_touched
from domain.runs import Runs
from domain.series import Series
from domain.spans import Spans
from domain.validation.rules import findings_of
from domain.validation.spikes import Capacities, Peaks, SpikeCheck
from domain.validation.thresholds import Thresholds
from domain.vocabulary import DOUBTS, Finding, Sparte


@dataclass(frozen=True)
class Revalidation:
    """Both steps take runs that are packed and in order, and give such runs."""

    series: Series
    thresholds: Mapping[Sparte, Thresholds]
    capacities: Capacities

    def whole_days(self, from_us: int, to_us: int) -> Spans:
        """For each series, the days that the range touches. Those of gas are Gastage."""
        windows = self.series.windows(max(from_us, EARLIEST_US), min(to_us, LATEST_US))
        days = days_touched(replace(windows, keys=np.arange(len(windows))), self.series.gas)
        return replace(as_time(days, self.series.gas), keys=windows.keys)

    def with_doubts(self, days: Runs) -> Runs:
        """Whole days, with no findings but the doubts raised on delivery and the spikes found now.

        The peaks come from these days. The stored ones have no history, and would let later
        deliveries change the verdict. Register states are judged apart, and vouch for no energy.
        """
        findings = days.cells.findings & np.uint16(DOUBTS)
        states = days.cells.findings & int(Finding.V10) != 0
        for alike in states, ~states:
            if alike.any():
                spikes = self._spikes(days.where(alike).packed())
                findings[np.flatnonzero(alike)[spikes]] |= np.uint16(Finding.V04)
        return days.with_findings(findings)

    def with_other_findings(self, runs: Runs, now_us: int) -> Runs:
        if not len(runs):
            return runs
        runs, series = self._by_day(runs)
        no_spikes = np.zeros(runs.interval_count, np.bool_)
        findings = findings_of(runs, no_spikes, series.spartes, self.thresholds, now_us)
        return runs.with_findings(findings | runs.cells.findings)

    def _spikes(self, runs: Runs) -> Mask:
        runs, series = self._by_day(runs)
        no_kw = np.zeros(len(series))
        peaks = Peaks(no_kw, np.zeros(len(series), np.int64))
        return SpikeCheck(runs, series, peaks, self.thresholds, no_kw, self.capacities).run()[0]

    def _by_day(self, runs: Runs) -> tuple[Runs, Series]:
        """The runs cut at days, and the series that have any."""
        series = self.series[np.isin(self.series.ids, runs.series_ids)]
        return runs.cut_at_days(series.gas[series.index_of(runs.series_ids)]), series
