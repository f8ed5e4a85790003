"""Cuts an input into deliveries, and a delivery into messages."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

_SERIES_COLUMNS = ("malo_id", "obis_code")


def split_deliveries(reader: pa.RecordBatchReader, max_rows: int) -> Iterator[pa.Table]:
    """Yield at least one table, each of at most `max_rows` rows.

    The cuts depend on the rows alone, not on their batching, so that an input which is sent
    again falls into the same deliveries.
    """
    batches: list[pa.RecordBatch] = []
    row_count = 0
    for batch in reader:
        batches.append(batch)
        row_count += batch.num_rows
        while row_count > max_rows:
            pending = pa.Table.from_batches(batches)
            cut = _start_of_last_series(pending.slice(0, max_rows + 1)) or max_rows
            yield pending.slice(0, cut)
            batches = pending.slice(cut).to_batches()
            row_count -= cut
    yield pa.Table.from_batches(batches, reader.schema)


def split_messages(delivery: pa.Table, target_bytes: int) -> list[pa.RecordBatch]:
    rows = delivery.num_rows * target_bytes // max(delivery.nbytes, 1)
    messages: list[pa.RecordBatch] = delivery.to_batches(max_chunksize=max(rows, 1))
    return messages


def _start_of_last_series(table: pa.Table) -> int:
    """Where the final stretch of rows of one series begins. Validation wants to see it whole."""
    starts = (
        _start_of_last_value(column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if name.lower() in _SERIES_COLUMNS
    )
    return max(starts, default=0)


def _start_of_last_value(column: pa.ChunkedArray) -> int:
    # Unlike `equal`, `is_in` takes two nulls for the same value.
    is_last_value = pc.is_in(column, pa.array([column[-1].as_py()]))
    others = pc.indices_nonzero(pc.invert(is_last_value))
    return int(others[-1].as_py()) + 1 if len(others) else 0
