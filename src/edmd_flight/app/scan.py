"""Reads the values in force for any number of series, a bounded chunk at a time.

A scan is pinned to one `as_of`, and the answer at that instant never changes. Each chunk can
therefore have a short transaction of its own, and a slow reader holds no connection.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, Mask, changes, mask_of
from domain.calendar import EARLIEST_US, LATEST_US
from domain.export import Rows
from domain.obis import Direction
from domain.registers import choose_registers, periods_to_read
from domain.resolve import resolve
from domain.runs import Runs
from domain.series import Series
from domain.spans import Spans
from domain.vocabulary import SeriesKind
from edmd_flight.app.use_case import Context
from edmd_flight.store import clock, hot, registry
from edmd_flight.store.claims import Claims, read_claims
from edmd_flight.store.database import Transaction

CHUNK_INTERVALS = 500_000
RUN_WEIGHT = 6
"""A run takes as much memory as this many intervals."""
MAX_WIDENINGS = 2


@dataclass(frozen=True)
class Selection:
    kind: SeriesKind = SeriesKind.BILLING
    malo_ids: pa.Array | None = None
    obis_codes: pa.Array | None = None
    from_us: int = EARLIEST_US
    to_us: int = LATEST_US
    billable_only: bool = False
    registers: Direction | None = None


@dataclass(frozen=True)
class Scan:
    context: Context
    selection: Selection
    as_of_us: int
    series: Series
    """Sorted by id."""
    places: Ints
    """Series come out in the order of these. Those with the same place are read together."""

    @classmethod
    def open(cls, context: Context, selection: Selection, as_of_us: int | None) -> Self:
        as_of_us = clock.settle(context.database, context.tenant, as_of_us)
        with context.database.snapshot(context.tenant) as tx:
            series = registry.find_series(tx, selection.kind, selection.malo_ids)
        if context.caller.sparte is not None:
            series = series[series.spartes == context.caller.sparte]
        if selection.registers is None:
            series = series[_has_code(series, selection)]
            return cls(context, selection, as_of_us, series, series.ids)
        series = series[series.billed_as(selection.registers)]
        _, firsts = np.unique(series.locations, return_index=True)
        return cls(context, selection, as_of_us, series, series.ids[firsts][series.locations])

    def between(self, first_place: int, stop_place: int) -> Self:
        within = (first_place <= self.places) & (self.places < stop_place)
        return replace(self, series=self.series[within], places=self.places[within])

    @property
    def estimated_rows(self) -> int:
        return int(self._sizes[0].sum())

    def partitions(self, count: int) -> list[tuple[int, int]]:
        """Up to `count` ranges of places, about equally large, and at least one."""
        groups = self._groups(-(-int(self._weights.sum()) // count))
        firsts = [int(self.places[group].min()) for group in groups[1:]]
        return list(pairwise([0, *firsts, int(self.places.max(initial=0)) + 1]))

    def chunks(self) -> Iterator[Rows]:
        for group in self._groups(CHUNK_INTERVALS):
            if self._sizes[0][group].any():
                yield self._read(self.series[group], self.places[group])

    def _groups(self, weight: int) -> list[Ints]:
        """The series' indices, in groups of about this weight that keep each place whole."""
        order = np.argsort(self.places, kind="stable")
        weights = self._weights[order]
        place_firsts = np.flatnonzero(changes(self.places[order]))
        numbers = (np.cumsum(weights) - weights)[place_firsts] // max(weight, 1)
        return [np.sort(group) for group in np.split(order, place_firsts[changes(numbers)][1:])]

    @property
    def _weights(self) -> Ints:
        intervals, runs = self._sizes
        return intervals + RUN_WEIGHT * runs + 1

    @cached_property
    def _sizes(self) -> tuple[Ints, Ints]:
        with self.context.database.snapshot(self.context.tenant) as tx:
            return hot.count_intervals(tx, self.selection.kind, self._windows(self.series))

    def _windows(self, series: Series) -> Spans:
        from_us, to_us = self.selection.from_us, self.selection.to_us
        return Spans(series.ids, np.full(len(series), from_us), np.full(len(series), to_us))

    def _read(self, series: Series, places: Ints) -> Rows:
        selection = self.selection
        with self.context.database.snapshot(self.context.tenant) as tx:
            if selection.registers is None:
                claims, runs = self._in_force(tx, self._windows(series))
            else:
                claims, runs = self._billed(tx, series, places)
        runs = runs.starting_within(selection.from_us, selection.to_us)
        return Rows(runs.billable() if selection.billable_only else runs, series, claims.provenance)

    def _in_force(self, tx: Transaction, windows: Spans) -> tuple[Claims, Runs]:
        claims = read_claims(tx, self.selection.kind, windows)
        return claims, resolve(claims.runs, claims.parts, self.as_of_us)

    def _billed(self, tx: Transaction, series: Series, places: Ints) -> tuple[Claims, Runs]:
        """An amount that reaches beyond the range is held against its whole period's profile."""
        windows = self._windows(series)
        for widenings_left in range(MAX_WIDENINGS, -1, -1):
            claims, runs = self._in_force(tx, windows)
            runs = runs.overlapping(windows)
            wider = periods_to_read(runs, series, windows)
            if wider is None or not widenings_left:
                break
            windows = wider
        chosen = choose_registers(runs, series)
        index = series.index_of(chosen.series_ids)
        wanted = np.flatnonzero(_has_code(series, self.selection)[index])
        return claims, chosen[wanted[np.argsort(places[index][wanted], kind="stable")]]


def _has_code(series: Series, selection: Selection) -> Mask:
    if selection.obis_codes is None:
        return np.ones(len(series), np.bool_)
    return mask_of(pc.is_in(series.obis_codes, selection.obis_codes))
