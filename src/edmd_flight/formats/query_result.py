"""The forms of a query's result, written piece by piece as its batches arrive."""

import json
from collections.abc import Generator, Iterable, Iterator, Mapping

import pyarrow as pa

from edmd_flight.formats.json_rows import distinct_names, json_rows


class FirstRows:
    """At most `limit` rows of a result. The counts are final once it has been iterated."""

    def __init__(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], limit: int | None = None
    ) -> None:
        self.schema = schema
        self.row_count = 0
        self.truncated = False
        self._batches = batches
        self._limit = limit

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for batch in self._batches:
            kept = batch if self._limit is None else batch[: self._limit - self.row_count]
            self.row_count += len(kept)
            if len(kept):
                yield kept
            if len(kept) < len(batch):
                self.truncated = True
                return


def as_json(rows: FirstRows) -> Generator[bytes, None, None]:
    """One JSON object. Its start is held back until the query has given a row, or ended."""
    facts = rows.schema.metadata
    names = distinct_names(rows.schema.names)
    head = {
        "as_of": facts[b"as_of"].decode(),
        "spans_tiers": facts[b"spans_tiers"] == b"true",
        "touched_hot_tier": facts[b"touched_hot_tier"] == b"true",
        "columns": [
            {"name": name, "type": str(kind)}
            for name, kind in zip(names, rows.schema.types, strict=True)
        ],
    }
    return _with_rows(head, rows)


def as_json_table(rows: FirstRows) -> Generator[bytes, None, None]:
    """Like `as_json`, for a table that no query made."""
    return _with_rows({"as_of": rows.schema.metadata[b"as_of"].decode()}, rows)


def _with_rows(head: Mapping[str, object], rows: FirstRows) -> Generator[bytes, None, None]:
    texts = map(json_rows, rows)
    yield b'{%b,"rows":[%b' % (_members(head), next(texts, b""))
    for text in texts:
        yield b"," + text
    yield b"],%b}\n" % _members({"row_count": rows.row_count, "truncated": rows.truncated})


class _Sink(list[pa.Buffer | bytes]):
    """Copies a batch once, where a `BytesIO` would copy it again and again as it grows."""

    closed = False
    write = list.append

    def drained(self) -> bytes:
        written = b"".join(self)
        self.clear()
        return written


def as_arrow_stream(rows: FirstRows) -> Generator[bytes, None, None]:
    """An Arrow IPC stream. It ends in an empty batch, whose metadata says if rows were cut."""
    sink = _Sink()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        for batch in rows:
            writer.write_batch(batch)
            yield sink.drained()
        nothing = pa.record_batch(
            [pa.nulls(0, kind) for kind in rows.schema.types], schema=rows.schema
        )
        writer.write_batch(nothing, custom_metadata={"truncated": json.dumps(rows.truncated)})
    yield sink.drained()


def _members(fields: Mapping[str, object]) -> bytes:
    return json.dumps(fields, separators=(",", ":"))[1:-1].encode()
