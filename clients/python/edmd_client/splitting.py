"""Cuts an input into deliveries, and a delivery into messages."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc


def split_deliveries(
    reader: pa.RecordBatchReader, max_rows: int, max_locations: int
) -> Iterator[pa.Table]:
    """Yield at least one table, each within both limits.

    The cuts depend on the rows alone, not on their batching, so that an input which is sent
    again falls into the same deliveries.
    """
    pending = _top_up(pa.Table.from_batches([], reader.schema), reader, max_rows)
    while (fitting := _rows_that_fit(pending.slice(0, max_rows), max_locations)) < len(pending):
        cut = _start_of_last_series(pending.slice(0, fitting + 1)) or fitting
        yield pending.slice(0, cut)
        pending = _top_up(pending.slice(cut), reader, max_rows)
    yield pending


def split_messages(delivery: pa.Table, target_bytes: int) -> list[pa.RecordBatch]:
    rows = delivery.num_rows * target_bytes // max(delivery.nbytes, 1)
    messages: list[pa.RecordBatch] = delivery.to_batches(max_chunksize=max(rows, 1))
    return messages


def _top_up(pending: pa.Table, reader: pa.RecordBatchReader, max_rows: int) -> pa.Table:
    """Read on until there are more than `max_rows` rows, or no more."""
    batches, row_count = pending.to_batches(), len(pending)
    while row_count <= max_rows and (batch := next(reader, None)) is not None:
        batches.append(batch)
        row_count += len(batch)
    return pa.Table.from_batches(batches, reader.schema)


def _rows_that_fit(table: pa.Table, max_locations: int) -> int:
    """The number of rows before the first one that names a location too many."""
    if len(table) > max_locations:
        for ids in _key_columns(table, "malo_id"):
            in_order_of_appearance = pc.unique(ids).drop_null()
            if len(in_order_of_appearance) > max_locations:
                one_too_many = in_order_of_appearance[max_locations].as_py()
                return int(pc.index(pc.equal(ids, one_too_many), True).as_py())
    return len(table)


def _start_of_last_series(table: pa.Table) -> int:
    """Where the final stretch of rows of one series begins. Validation wants to see it whole."""
    return max(map(_start_of_last_value, _key_columns(table, "malo_id", "obis_code")), default=0)


def _key_columns(table: pa.Table, *names: str) -> list[pa.ChunkedArray]:
    """A column that is missing or cannot be compared is left for the server to refuse."""
    return [
        column
        for name, column in zip(table.column_names, table.columns, strict=True)
        if name.lower() in names and not pa.types.is_nested(column.type)
    ]


def _start_of_last_value(column: pa.ChunkedArray) -> int:
    last = column[-1].as_py()
    differs = pc.is_valid(column) if last is None else pc.not_equal(column, last).fill_null(True)
    others = pc.indices_nonzero(differs)
    return int(others[-1].as_py()) + 1 if len(others) else 0
