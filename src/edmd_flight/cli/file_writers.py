"""Writes a stream of record batches as a Parquet, Arrow or CSV file, in constant memory."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from edmd_client import InvalidInput

Writer = Callable[[BinaryIO, pa.Schema, Iterable[pa.RecordBatch]], None]

_ROW_GROUP_ROWS = 1 << 18

# Where a spreadsheet could see a cell begin, followed by a sign that starts a formula. A German
# spreadsheet splits at semicolons, and then pays no heed to quotes around commas.
_FORMULA_START = r'(^|[;\t\r\n])([\s"]*[=+\-@])'


def writer_for(path: Path) -> Writer:
    writers = {".parquet": _write_parquet, ".arrows": _write_arrow_stream, ".csv": _write_csv}
    suffix = path.suffix.lower()
    if suffix in writers:
        return writers[suffix]
    raise InvalidInput(f"{path}: unknown file type; end it in .parquet, .arrows, .csv or .edi")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is whole and on disk."""
    if not path.parent.is_dir():
        raise InvalidInput(f"{path}: there is no directory {path.parent}")
    if path.exists() and not path.is_file():
        raise InvalidInput(f"{path} exists and is not a regular file")
    # A temporary file would keep its mode 0600; a file in a temporary directory obeys the umask.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".edmd-export-") as directory:
        draft = Path(directory, "draft")
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def _write_parquet(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pq.ParquetWriter(
        file, schema, compression="zstd", store_decimal_as_integer=True, write_page_checksum=True
    ) as writer:
        for row_group in _row_groups(batches):
            writer.write_table(row_group)


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """A row group for every batch would compress badly."""
    group: list[pa.RecordBatch] = []
    row_count = 0
    for batch in batches:
        group.append(batch)
        row_count += batch.num_rows
        if row_count >= _ROW_GROUP_ROWS:
            yield pa.Table.from_batches(group)
            group, row_count = [], 0
    if group:
        yield pa.Table.from_batches(group)


def _write_arrow_stream(
    file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> None:
    with pa.ipc.new_stream(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_csv(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    text_schema = _as_cells(pa.RecordBatch.from_pylist([], schema)).schema
    with csv.CSVWriter(file, text_schema) as writer:
        for batch in batches:
            writer.write_batch(_as_cells(batch))


def _as_cells(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([_cells(column) for column in batch.columns], batch.column_names)


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return _map_distinct(_rfc3339, column)
    if pa.types.is_string(column.type):
        return _map_distinct(_without_formulas, column)
    return column


def _map_distinct(convert: Callable[[pa.Array], pa.Array], column: pa.Array) -> pa.Array:
    """Times and texts repeat so much that it pays to convert each distinct one only once."""
    encoded = column.dictionary_encode()
    return convert(encoded.dictionary).take(encoded.indices)


def _rfc3339(instants: pa.Array) -> pa.Array:
    texts = pc.strftime(instants.cast(pa.timestamp("us")), "%Y-%m-%dT%H:%M:%SZ")
    return pc.replace_substring(texts, ".000000Z", "Z")


def _without_formulas(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _FORMULA_START, r"\1'\2")
