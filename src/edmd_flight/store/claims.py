"""Reads all the claims that decide what is in force in given windows of time, from both tiers."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from domain.reach import read_around, read_within_reach
from domain.resolve import Parts
from domain.runs import NO_RUNS, Runs
from domain.spans import Spans
from domain.vocabulary import SeriesKind
from edmd_flight.store import hot
from edmd_flight.store.cold import index
from edmd_flight.store.cold.reading import read_files
from edmd_flight.store.cold.tables import Table
from edmd_flight.store.cold.warehouse import Warehouse
from edmd_flight.store.database import Transaction
from edmd_flight.store.deliveries import read_parts


@dataclass(frozen=True)
class Claims:
    runs: Runs
    parts: Parts
    provenance: pa.Table
    """A row for each of the parts."""


def read_claims(
    tx: Transaction,
    warehouse: Warehouse,
    kind: SeriesKind,
    windows: Spans,
    only_as_of_us: int | None = None,
) -> Claims:
    """Resolving these is right for every interval that overlaps its series' window.

    With `only_as_of_us`, it is right for that instant alone, and less may be read. So that the
    archiver cannot move claims meanwhile, `tx` is a snapshot or has locked the series.
    """
    runs = read_within_reach(_reader(tx, warehouse, kind, only_as_of_us), windows)
    return Claims(runs, *read_parts(tx, runs.part_ids))


def read_claims_around(
    tx: Transaction, warehouse: Warehouse, kind: SeriesKind, windows: Spans
) -> tuple[Spans, Claims]:
    """As far as a change within the windows can be felt, and the claims that decide there."""
    windows, runs = read_around(_reader(tx, warehouse, kind, None), windows)
    return windows, Claims(runs, *read_parts(tx, runs.part_ids))


def _reader(
    tx: Transaction, warehouse: Warehouse, kind: SeriesKind, only_as_of_us: int | None
) -> Callable[[Spans], Runs]:
    def read(windows: Spans) -> Runs:
        recent = hot.read_runs(tx, kind, windows).overlapping(windows)
        if kind != SeriesKind.BILLING:
            return recent
        return Runs.concat([_read_cold(tx, warehouse, windows, only_as_of_us), recent]).in_order()

    return read


def _read_cold(tx: Transaction, warehouse: Warehouse, windows: Spans, as_of_us: int | None) -> Runs:
    if not (files := index.find_files(tx, windows)):
        return NO_RUNS
    in_force, superseded = (
        [file for file in files if file.table_name is table]
        for table in (Table.IN_FORCE, Table.SUPERSEDED)
    )
    unsettled = windows
    if superseded and as_of_us is not None:
        unsettled = windows[~index.settled_series(tx, windows.keys, as_of_us)[0]]
    return Runs.concat(
        [read_files(warehouse, in_force, windows), read_files(warehouse, superseded, unsettled)]
    )
