"""Streams the record batches of a Parquet or Arrow file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from edmd_client import InvalidInput

_STREAM_START = b"\xff\xff\xff\xff"
_STREAM_END = _STREAM_START + bytes(4)


@dataclass(frozen=True)
class FileContent:
    batches: pa.RecordBatchReader
    row_count: int | None
    """None where only reading the whole file would tell."""


@contextmanager
def read_file(path: Path) -> Iterator[FileContent]:
    """The first bytes decide the format, because `.arrow` is in use for two of them."""
    with path.open("rb") as file:
        start = file.read(6)
        if not start:
            raise InvalidInput("the file is empty")
        with _reporting_damage():
            if start.startswith(b"PAR1"):
                content = _parquet(pa.PythonFile(file))
            elif start == b"ARROW1":
                content = _arrow_file(pa.PythonFile(file))
            elif start.startswith(_STREAM_START):
                content = _arrow_stream(pa.PythonFile(file))
            else:
                raise InvalidInput("not a Parquet or Arrow file; other formats are not supported")
            # Names are decoded only when they are first asked for.
            _ = content.batches.schema.names
        yield content


def _parquet(file: pa.NativeFile) -> FileContent:
    reader = pq.ParquetFile(file, page_checksum_verification=True)
    batches = _checked(reader.schema_arrow, reader.iter_batches())
    return FileContent(batches, reader.metadata.num_rows)


def _arrow_file(file: pa.NativeFile) -> FileContent:
    reader = pa.ipc.open_file(file)
    batches = map(reader.get_batch, range(reader.num_record_batches))
    return FileContent(_checked(reader.schema, batches), None)


def _arrow_stream(file: pa.NativeFile) -> FileContent:
    # A stream that was cut between two batches would otherwise read as a shorter, sound one.
    file.seek(-len(_STREAM_END), os.SEEK_END)
    if file.read() != _STREAM_END:
        raise pa.ArrowInvalid("the end-of-stream marker is missing")
    file.seek(0)
    reader = pa.ipc.open_stream(file)
    return FileContent(_checked(reader.schema, iter(reader)), None)


def _checked(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> pa.RecordBatchReader:
    def check() -> Iterator[pa.RecordBatch]:
        row_count = 0
        with _reporting_damage():
            for batch in batches:
                # Arrow trusts the offsets in a file, and a damaged one could crash the process.
                batch.validate(full=True)
                row_count += batch.num_rows
                yield batch
        if row_count == 0:
            raise InvalidInput("the file holds no rows")

    return pa.RecordBatchReader.from_batches(schema, check())


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InvalidInput(f"the file is cut short or damaged: {error}") from error
