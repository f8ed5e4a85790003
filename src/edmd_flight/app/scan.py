"""Reads the values in force for any number of series, a bounded chunk at a time.

A scan is pinned to one `as_of`, and the answer at that instant never changes. Each chunk can
therefore have a short transaction of its own, and a slow reader holds no connection.
"""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, Mask, bounds_of, changes, groups_of, mask_of, offsets_of
from domain.calendar import EARLIEST_US, LATEST_US
from domain.energy.registers import choose_registers
from domain.export import Rows, names_deliveries
from domain.lazy import lazy
from domain.obis import UNLABELLED, Direction
from domain.runs import Runs
from domain.series import Series
from domain.spans import Spans
from domain.vocabulary import SeriesKind
from edmd_flight.app import metrics
from edmd_flight.app.use_case import Context
from edmd_flight.app.virtual_series import FIRST_VIRTUAL_ID, VirtualSeries
from edmd_flight.store import clock, registry
from edmd_flight.store.claims import Claims, View
from edmd_flight.store.cold.index import DataFile, find_files, settled_series
from edmd_flight.store.cold.tables import Table
from edmd_flight.store.database import Transaction
from edmd_flight.store.formulas import find_definitions
from edmd_flight.store.in_force import Sizes, estimate_sizes, read_for_billing, read_in_force
from edmd_flight.store.tiles import BLOCK_SERIES

CHUNK_INTERVALS = 1_000_000
INTERVAL_BYTES = 35
"""Of memory, while it is read and sent."""


class Virtual(Enum):
    """Whether a scan reads virtual meters, whose energy is also that of their sources."""

    IF_NAMED = auto()
    NEVER = auto()
    ONLY = auto()


@dataclass(frozen=True)
class Selection:
    kind: SeriesKind = SeriesKind.BILLING
    malo_ids: pa.Array | None = None
    obis_codes: pa.Array | None = None
    from_us: int = EARLIEST_US
    to_us: int = LATEST_US
    billable_only: bool = False
    registers: Direction | None = None
    virtual: Virtual = Virtual.IF_NAMED
    columns: Collection[str] | None = None
    """If set, the rows are right only in these columns of an export."""

    @property
    def reads_virtual(self) -> bool:
        named = self.virtual is Virtual.IF_NAMED and self.malo_ids is not None
        unlabelled = self.obis_codes is None or UNLABELLED in self.obis_codes.to_pylist()
        wanted = named or self.virtual is Virtual.ONLY
        return wanted and unlabelled and self.kind == SeriesKind.BILLING


@dataclass(frozen=True)
class Scan:
    context: Context
    selection: Selection
    as_of_us: int
    series: Series
    """Sorted by id."""
    places: Ints
    """Series come out in the order of these. Those with the same place are read together."""
    froms_us: Ints
    """Where each series' range begins."""
    virtual: VirtualSeries | None = None
    """Reads those of the series, the last ones, that stand for virtual meters."""

    @classmethod
    def open(cls, context: Context, selection: Selection, as_of_us: int | None) -> Self:
        if as_of_us is not None:
            as_of_us = context.settle(as_of_us)
        with context.reading() as tx:
            as_of_us = clock.reached_us(tx) if as_of_us is None else as_of_us
            series = registry.find_series(tx, selection.kind, selection.malo_ids)
            defined = (
                find_definitions(tx, selection.malo_ids, as_of_us)
                if selection.reads_virtual
                else []
            )
        if selection.virtual is Virtual.ONLY:
            series = series[:0]
        if context.caller.sparte is not None:
            series = series[series.spartes == context.caller.sparte]
        if selection.registers is None:
            series = series[_has_code(series, selection)]
            places = series.ids
        else:
            series = series[series.billed_as(selection.registers)]
            places = series.ids[np.unique(series.locations, return_index=True)[1]][series.locations]
        if virtual := VirtualSeries.of(context, defined, selection.registers, as_of_us):
            series, places = series + virtual.series, np.append(places, virtual.series.ids)
        froms_us = np.full(len(series), selection.from_us)
        return cls(context, selection, as_of_us, series, places, froms_us, virtual)

    def between(self, first_place: int, stop_place: int) -> Self:
        return self._only((first_place <= self.places) & (self.places < stop_place))

    @property
    def estimated_rows(self) -> int:
        return int(self._sizes.intervals.sum())

    @property
    def tiers(self) -> tuple[bool, bool]:
        """Whether the hot tier, and whether the cold one, has anything to read."""
        return bool(self._sizes.hot_intervals.any()), bool(self._sizes.cold_intervals.any())

    def split(self) -> "Split":
        """Set apart what can be taken from the archive's files as it stands."""
        with self.context.reading() as tx:
            files = find_files(tx, self._windows) if self._reaches_cold_tier else []
            settled, untils_us = settled_series(tx, self.series.ids, self.as_of_us)
        settled &= self._reaches_cold_tier & _has_code(self.series, self.selection)
        if self.selection.registers is not None:
            locations = self.series.locations
            settled &= np.bincount(locations)[locations] == 1
        froms_us = np.where(settled, np.maximum(self.froms_us, untils_us), self.froms_us)
        rest = replace(self, froms_us=froms_us)._only(froms_us < self.selection.to_us)
        in_force = [file for file in files if file.table_name is Table.IN_FORCE and settled.any()]
        return Split(in_force, self.series[settled], rest)

    def partitions(self, count: int) -> list[tuple[int, int]]:
        """Up to `count` ranges of places, about equally large, and at least one."""
        groups = self._groups(-(-int(self._weights.sum()) // count))
        firsts = [int(self.places[group].min()) for group in groups[1:]]
        return list(pairwise([0, *firsts, int(self.places.max(initial=0)) + 1]))

    def chunks(self) -> Iterator[Rows]:
        """Each is read while the one before it is being sent."""
        if not (groups := self._chunk_groups()):
            return
        if len(self.series) > 1:
            held = min(self.estimated_rows, 2 * CHUNK_INTERVALS)
            self.context.call.reserve(held * INTERVAL_BYTES)
        rows = self._only(groups[0])._read()
        with ThreadPoolExecutor(1, "read-ahead") as reader:
            for group in groups[1:]:
                upcoming = reader.submit(self._only(group)._read)
                yield _counted(rows)
                rows = upcoming.result()
        yield _counted(rows)

    def _only(self, index: Ints | Mask) -> Self:
        series, places, froms_us = self.series[index], self.places[index], self.froms_us[index]
        return replace(self, series=series, places=places, froms_us=froms_us)

    def _chunk_groups(self) -> list[Ints]:
        """One series is one chunk whatever its size, so it is spared the estimate."""
        if len(self.series) == self._stored_count == 1:
            return [np.arange(1)]
        return [
            part
            for group in self._groups(CHUNK_INTERVALS, BLOCK_SERIES)
            for part in np.split(group, [np.searchsorted(group, self._stored_count)])
            if self._sizes.intervals[part].any()
        ]

    def _groups(self, weight: int, neighbours: int = 1) -> list[Ints]:
        """The series' indices, in groups of about this weight that keep each place whole.

        Blocks of so many neighbouring places stay whole too, unless they are heavy.
        """
        order = np.argsort(self.places, kind="stable")
        places, weights = self.places[order], self._weights[order]
        blocks = places - places % neighbours
        bounds = bounds_of(changes(blocks))
        light = np.diff(offsets_of(weights)[bounds]) <= weight // 2
        keys = np.where(np.repeat(light, np.diff(bounds)), blocks, places)
        return [np.sort(order[group]) for group in groups_of(keys, weights, weight)]

    @property
    def _weights(self) -> Ints:
        sizes = self._sizes
        return sizes.weights if names_deliveries(self.selection.columns) else sizes.joined_weights

    @lazy
    def _sizes(self) -> Sizes:
        windows, count = self._windows, self._stored_count
        with self.context.reading() as tx:
            sizes = estimate_sizes(tx, self.context.warehouse, self.selection.kind, windows[:count])
        if self.virtual and count < len(windows):
            return sizes + self.virtual.sizes(windows[count:])
        return sizes

    @property
    def _reaches_cold_tier(self) -> bool:
        return self.selection.kind == SeriesKind.BILLING and self.virtual is None

    @lazy
    def _stored_count(self) -> int:
        return int(np.searchsorted(self.series.ids, FIRST_VIRTUAL_ID))

    @property
    def _view(self) -> View:
        return View(self.as_of_us, self.selection.columns)

    @property
    def _windows(self) -> Spans:
        return Spans(
            self.series.ids, self.froms_us, np.full(len(self.series), self.selection.to_us)
        )

    def _read(self) -> Rows:
        if self.virtual and not self._stored_count:
            return self.virtual.read(self._windows)
        selection, series = self.selection, self.series
        with self.context.reading() as tx:
            if selection.registers is None:
                claims, runs = read_in_force(
                    tx, self.context.warehouse, selection.kind, self._windows, self._view
                )
            else:
                claims, runs = self._billed(tx)
        runs = runs.starting_within(
            self.froms_us[series.index_of(runs.series_ids)], selection.to_us
        )
        return Rows(runs.billable() if selection.billable_only else runs, series, claims.provenance)

    def _billed(self, tx: Transaction) -> tuple[Claims, Runs]:
        series, places, kind = self.series, self.places, self.selection.kind
        claims, runs = read_for_billing(
            tx, self.context.warehouse, series, self._windows, self._view, kind
        )
        chosen = choose_registers(runs, series).runs
        index = series.index_of(chosen.series_ids)
        wanted = np.flatnonzero(_has_code(series, self.selection)[index])
        return claims, chosen[wanted[np.argsort(places[index][wanted], kind="stable")]]


@dataclass(frozen=True)
class Split:
    """The files' rows for `series`, within the selection, and the rest make up the whole scan."""

    files: list[DataFile]
    series: Series
    rest: Scan


def _has_code(series: Series, selection: Selection) -> Mask:
    if selection.obis_codes is None:
        return np.ones(len(series), np.bool_)
    return mask_of(pc.is_in(series.obis_codes, selection.obis_codes))


def _counted(rows: Rows) -> Rows:
    metrics.INTERVALS_READ.inc(rows.runs.interval_count)
    return rows
