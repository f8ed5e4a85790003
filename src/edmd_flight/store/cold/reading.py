"""Reads claims from the cold tier's files, touching only the row groups that can hold them."""

import json
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache, cached

from domain.arrays import Ints, add_checksums, ints_of
from domain.calendar import EARLIEST_US, LATEST_US
from domain.claim_rows import cells_of, runs_of
from domain.runs import Runs
from domain.spans import Spans
from edmd_flight.store.cold.index import DataFile
from edmd_flight.store.cold.outlines import runs_from
from edmd_flight.store.cold.tables import GROUP_CHECKSUMS, GROUP_OUTLINES
from edmd_flight.store.cold.warehouse import Warehouse, failure

CACHED_FOOTER_GROUPS = 16_384
"""The footers of 64 full files, at about 7 kB a row group."""
CACHED_GROUP_BYTES = 48 * 2**20
"""Room for a row group from each of a month's daily files, which neighbouring chunks share."""
GROUPS_AT_ONCE = 8

_CELL_COLUMNS = ["value", "quality", "findings"]
_COLUMNS = ["series_id", "from", "to", *_CELL_COLUMNS, "part_id"]


@dataclass(frozen=True)
class _Footer:
    """One entry for each row group in every array."""

    metadata: pq.FileMetaData
    checksums: list[int]
    outlines: list[str | None]
    row_counts: Ints
    first_series: Ints
    last_series: Ints
    starts_us: Ints
    ends_us: Ints

    def holding(self, windows: Spans) -> Ints:
        firsts = np.searchsorted(windows.keys, self.first_series)
        stops = np.searchsorted(windows.keys, self.last_series, side="right")
        return np.flatnonzero((firsts < stops) & (self.shared_us(windows) > 0))

    def shared_us(self, windows: Spans) -> Ints:
        ends_us = np.minimum(self.ends_us, windows.ends_us.max())
        return np.asarray(ends_us - np.maximum(self.starts_us, windows.starts_us.min()))


def read_files(warehouse: Warehouse, files: Iterable[DataFile], windows: Spans) -> Runs:
    """The claims that overlap their series' window. Each has one, and they are in order."""
    return Runs.concat([runs for file in files for runs in read_file(warehouse, file, windows)])


def read_file(warehouse: Warehouse, file: DataFile, windows: Spans) -> list[Runs]:
    """Like `read_files`, but a few row groups at a time, and with none that is empty."""
    windows = _within(file, windows)
    if not len(windows):
        return []
    groups = _footer(warehouse, file).holding(windows).tolist()
    # Packing lets go of the rest of the row groups.
    found = (runs.overlapping(windows).packed() for runs in _in_turn(warehouse, file, groups))
    return [runs for runs in found if len(runs)]


def count_intervals(warehouse: Warehouse, files: Iterable[DataFile], windows: Spans) -> Ints:
    """About how many claims each window's series has, and zero only if it has none."""
    rises = np.zeros(len(windows) + 1, np.int64)
    for file in files:
        if not len(wanted := _within(file, windows)):
            continue
        footer = _footer(warehouse, file)
        groups = footer.holding(wanted)
        time_shares = footer.shared_us(wanted) / (footer.ends_us - footer.starts_us)
        shares = footer.row_counts * time_shares / (footer.last_series - footer.first_series + 1)
        shares = np.ceil(shares[groups]).astype(np.int64)
        np.add.at(rises, np.searchsorted(windows.keys, footer.first_series[groups]), shares)
        stops = np.searchsorted(windows.keys, footer.last_series[groups], side="right")
        np.subtract.at(rises, stops, shares)
    return np.cumsum(rises[:-1])


def whole(files: Sequence[DataFile]) -> Spans:
    """Windows that take in everything that the files hold."""
    ids = np.arange(min(f.first_series for f in files), max(f.last_series for f in files) + 1)
    return Spans(ids, np.full(len(ids), EARLIEST_US), np.full(len(ids), LATEST_US))


def _within(file: DataFile, windows: Spans) -> Spans:
    first, stop = np.searchsorted(windows.keys, [file.first_series, file.last_series + 1])
    windows = windows[first:stop]
    return windows[(windows.starts_us < file.end_us) & (windows.ends_us > file.start_us)]


def _cache_key(warehouse: Warehouse, file: DataFile, *group: int) -> tuple[object, ...]:
    return warehouse.url(file.path), *group


def _bytes_of(runs: Runs) -> int:
    return 11 * len(runs.cells) + 64 * len(runs)


@cached(
    LRUCache(CACHED_FOOTER_GROUPS, lambda footer: len(footer.row_counts)),
    _cache_key,
    threading.Lock(),
)
def _footer(warehouse: Warehouse, file: DataFile) -> _Footer:
    def describe(group: pq.RowGroupMetaData) -> tuple[int, ...]:
        series, froms, tos = (group.column(position).statistics for position in range(3))
        return group.num_rows, series.min_raw, series.max_raw, froms.min_raw, tos.max_raw

    footer = warehouse.read_footer(file.path)
    if zlib.crc32(footer) != file.footer_crc:
        raise failure(file.path, "this is not the file that was written")
    metadata = pq.read_metadata(pa.BufferReader(footer))
    groups = [describe(metadata.row_group(group)) for group in range(metadata.num_row_groups)]
    checksums, outlines = (
        json.loads(metadata.metadata[key]) for key in (GROUP_CHECKSUMS, GROUP_OUTLINES)
    )
    return _Footer(metadata, checksums, outlines, *np.array(groups, np.int64).T.copy())


def _in_turn(warehouse: Warehouse, file: DataFile, groups: list[int]) -> Iterator[Runs]:
    """Only the first and the last row group are kept, because other chunks may want those too."""
    inner = groups[1:-1]
    yield from (_row_group(warehouse, file, group) for group in groups[:1])
    for first in range(0, len(inner), GROUPS_AT_ONCE):
        yield _row_groups(warehouse, file, inner[first : first + GROUPS_AT_ONCE])
    yield from (_row_group(warehouse, file, group) for group in groups[1:][-1:])


@cached(LRUCache(CACHED_GROUP_BYTES, _bytes_of), _cache_key, threading.Lock())
def _row_group(warehouse: Warehouse, file: DataFile, group: int) -> Runs:
    return _row_groups(warehouse, file, [group])


def _row_groups(warehouse: Warehouse, file: DataFile, groups: list[int]) -> Runs:
    footer = _footer(warehouse, file)
    outlines = [outline for group in groups if (outline := footer.outlines[group])]
    is_outlined = len(outlines) == len(groups)
    with warehouse.reading(file.path) as source:
        parquet = pq.ParquetFile(
            source,
            metadata=footer.metadata,
            read_dictionary=["quality"],
            # Merging reads spares requests to an object store, but costs a change of threads.
            pre_buffer=not warehouse.is_local,
            page_checksum_verification=True,
        )
        table = parquet.read_row_groups(
            groups, _CELL_COLUMNS if is_outlined else _COLUMNS, use_threads=False
        )
    # Parquet's own checksums leave out the headers, which say how to decode a page.
    with suppress(LookupError, ValueError):
        runs = _runs_in(table, outlines if is_outlined else None)
        if runs.checksum == add_checksums([footer.checksums[group] for group in groups]):
            return runs
    raise failure(file.path, f"row group {' or '.join(map(str, groups))} is damaged")


def _runs_in(table: pa.Table, outlines: list[str] | None) -> Runs:
    [rows] = table.combine_chunks().to_batches()
    cells = cells_of(rows["value"], rows["quality"], rows["findings"])
    if outlines:
        return runs_from(outlines, cells)
    series_ids, part_ids = ints_of(rows["series_id"]), ints_of(rows["part_id"])
    return runs_of(series_ids, part_ids, ints_of(rows["from"]), ints_of(rows["to"]), cells)
