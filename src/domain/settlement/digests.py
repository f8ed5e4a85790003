"""The digests of a frozen settlement. docs/freezes.md defines them, and they must never change.

A line's digest covers its intervals', and the settlement's covers those of its lines. A location's
id enters only through a salted commitment, so that it can be erased and leave all of them valid.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import astuple
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from domain.arrays import Codes, Ints
from domain.settlement.periods import Period

FORMAT = "edmd-settlement-1"

_RECORD = np.dtype([("from_us", "<i8"), ("to_us", "<i8"), ("value", "<i8"), ("quality", "u1")])
_DIGESTED = [
    "line",
    "commitment",
    "sparte",
    "direction",
    "unit",
    "dtm_from",
    "dtm_to",
    "supplier",
    "balancing_group",
    "total_kwh",
    "interval_count",
    "coverage_pct",
    "quality",
    "billing_blocked",
    "intervals_digest",
]
_BATCH_ROWS = 8192


def interval_records(
    froms_us: Ints, tos_us: Ints, values: Ints, qualities: Codes
) -> NDArray[np.void]:
    """The bytes that stand for each interval."""
    records = np.empty(len(values), _RECORD)
    records["from_us"], records["to_us"] = froms_us, tos_us
    records["value"], records["quality"] = values, qualities
    return records


def digests_of_intervals(records: NDArray[np.void], offsets: Ints) -> list[str]:
    """One for each group of records."""
    return [_digest(records[first:stop].data) for first, stop in pairwise(offsets.tolist())]


def commitment(salt: str, malo_id: str) -> str:
    return _digest(f"{salt}:{malo_id}".encode())


def digests_of_lines(lines: pa.Table) -> Iterator[str]:
    for batch in lines.select(_DIGESTED).to_batches(_BATCH_ROWS):
        for row in zip(*map(_json_values, batch.columns), strict=True):
            yield _digest(_canonical(row))


def digest_of_settlement(period: Period, as_of_us: int, line_digests: Iterable[str]) -> str:
    return _digest(_canonical([FORMAT, *astuple(period), as_of_us, *line_digests]))


def sealed(lines: pa.Table, salts: Iterable[str]) -> pa.Table:
    """The lines numbered from one, each with its salt, its commitment and its digest."""
    salts = list(salts)
    commitments = list(map(commitment, salts, lines["malo_id"].to_pylist()))
    lines = lines.add_column(0, "line", [np.arange(len(lines)) + 1])
    lines = lines.append_column("salt", [salts]).append_column("commitment", [commitments])
    return lines.append_column("line_digest", [list(digests_of_lines(lines))])


def _json_values(column: pa.Array) -> list[object]:
    if pa.types.is_decimal(column.type):
        return [f"{number:f}" for number in column.to_pylist()]
    is_instant = pa.types.is_timestamp(column.type)
    return list((column.cast(pa.int64()) if is_instant else column).to_pylist())


def _canonical(values: Iterable[object]) -> bytes:
    return json.dumps(list(values), separators=(",", ":"), ensure_ascii=False).encode()


def _digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()
