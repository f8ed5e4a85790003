"""Deliveries and their parts: who sent what, when, and the receipt that they got."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, ints_of, mask_of
from domain.erasure import STRUCK, Erased
from domain.resolve import NEVER_US, Parts
from domain.spans import Spans
from domain.vocabulary import SeriesKind, Source
from edmd_flight.store.database import Transaction
from edmd_flight.store.registry import SERIES_OF_LOCATION
from edmd_flight.store.scrubbing import parameters_of, scrub_documents, scrub_texts

IS_CORRECTION = "source = 'CORRECTION' AND reason IS NOT NULL"
"""A sender may label any delivery a correction, but only an operator's has a reason."""
HAS_SERIES = """
    CASE WHEN series_id - first_series BETWEEN 0 AND 8 * length(series_bits) - 1
         THEN get_bit(series_bits, series_id - first_series) = 1 END
"""
"""Whether a part has claims on a series."""

_OF_LOCATION = f"""
    delivery_id IN (
        SELECT delivery_id FROM parts, ({SERIES_OF_LOCATION}) AS own
        WHERE tenant = :tenant AND {HAS_SERIES}
    )
"""
_PART_COLUMNS = pa.schema(
    {
        **dict.fromkeys(["part_id", "version_us", "first_series", "start_us", "end_us"], "int64"),
        **dict.fromkeys(["delivery_id", "sender_mp_id", "document_number"], "string"),
        **dict.fromkeys(["method", "reason", "on_behalf_of"], "string"),
        "pid": "int32",
        "substitute": "bool",
        "series_bits": "binary",
    }
)


@dataclass(frozen=True)
class DeliveryRecord:
    delivery_id: str
    recorded_us: int
    kind: SeriesKind
    spartes: int
    """A bit for each Sparte that it holds."""
    session_id: str | None
    session_key: bytes | None
    content_hash: bytes
    source: Source
    actor: str
    receipt: str


@dataclass(frozen=True)
class Footprint:
    """Which series a part has claims on, and within which time."""

    first_series: int
    series_bits: bytes
    start_us: int
    end_us: int

    @classmethod
    def of(cls, claims: Spans) -> "Footprint":
        if not len(claims):
            return cls(0, b"", 0, 0)
        if len(claims) == 1:
            # The usual record of a stream, which comes in thousands.
            return cls(int(claims.keys[0]), b"\1", int(claims.starts_us[0]), int(claims.ends_us[0]))
        first = int(claims.keys.min())
        bits = np.packbits(np.bincount(claims.keys - first) > 0, bitorder="little").tobytes()
        return cls(first, bits, int(claims.starts_us.min()), int(claims.ends_us.max()))

    @property
    def windows(self) -> Spans:
        bits = np.unpackbits(np.frombuffer(self.series_bits, np.uint8), bitorder="little")
        ids = self.first_series + np.flatnonzero(bits)
        return Spans(ids, np.full(len(ids), self.start_us), np.full(len(ids), self.end_us))


@dataclass(frozen=True)
class PartRecord:
    part_id: int
    version_us: int
    method: str | None
    sender_mp_id: str | None
    document_number: str | None
    pid: int | None
    reason: str | None
    on_behalf_of: str | None
    footprint: Footprint


def find_session(tx: Transaction, session_key: bytes) -> tuple[bytes, str] | None:
    """The content hash and receipt of the delivery that was stored under this key."""
    rows = tx.rows(
        """
        SELECT content_hash, receipt FROM deliveries
        WHERE tenant = :tenant AND session_key = :key
        """,
        key=session_key,
    )
    return (rows[0]["content_hash"], rows[0]["receipt"]) if rows else None


def next_part_ids(tx: Transaction, count: int) -> Ints:
    """Draw them under the series' locks, so that on any one series ids rise with arrival."""
    drawn = tx.query("SELECT nextval('part_ids') FROM generate_series(1, :count)", count=count)
    return np.sort(ints_of(drawn[0]))


def next_part_id(tx: Transaction) -> int:
    return int(next_part_ids(tx, 1)[0])


def record_parts(tx: Transaction, delivery_id: str, parts: Sequence[PartRecord]) -> None:
    rows = [
        vars(part)
        | vars(part.footprint)
        | {"delivery_id": delivery_id, "substitute": part.method is not None}
        for part in parts
    ]
    tx.copy("parts", pa.Table.from_pylist(rows, _PART_COLUMNS))


def record_delivery(tx: Transaction, delivery: DeliveryRecord) -> None:
    tx.execute(
        """
        INSERT INTO deliveries (
            tenant, delivery_id, recorded_us, kind, spartes, session_id, session_key,
            content_hash, source, actor, receipt, series_count
        ) VALUES (
            :tenant, :delivery_id, :recorded_us, :kind, :spartes, :session_id,
            :session_key::bytea, :content_hash, :source, :actor, :receipt,
            (SELECT coalesce(max(series_id) + 1, 0) FROM series WHERE tenant = :tenant)
        )
        """,
        **asdict(delivery),
    )


def series_count(tx: Transaction, as_of_us: int) -> int:
    """The series with a lower id are those that existed at that instant."""
    count = tx.value(
        """
        SELECT series_count FROM deliveries WHERE tenant = :tenant AND recorded_us <= :as_of_us
        ORDER BY recorded_us DESC LIMIT 1
        """,
        as_of_us=as_of_us,
    )
    return int(count or 0)


def read_parts(tx: Transaction, part_ids: Ints) -> tuple[Parts, pa.Table]:
    """The named parts, which may repeat: what ranks them, and where they came from."""
    distinct_ids = pc.unique(pa.array(part_ids))
    table = tx.query(
        f"""
        SELECT part_id, version_us, recorded_us, withdrawn_us, substitute,
               coalesce(pid, 0) AS pid, source, sender_mp_id, delivery_id,
               CASE source WHEN 'CORRECTION' THEN source ELSE 'INITIAL' END AS allocation_version,
               {IS_CORRECTION} AS correction
        FROM parts JOIN deliveries USING (tenant, delivery_id)
        WHERE tenant = :tenant AND part_id = ANY(:part_ids::bigint[])
        ORDER BY part_id
        """,
        part_ids=distinct_ids,
    )
    if len(table) != len(distinct_ids):
        raise LookupError("stored claims name a part that does not exist")
    parts = Parts(
        ids=ints_of(table["part_id"]),
        versions_us=ints_of(table["version_us"]),
        recorded_us=ints_of(table["recorded_us"]),
        withdrawn_us=ints_of(table["withdrawn_us"].fill_null(NEVER_US)),
        substitutes=mask_of(table["substitute"]),
    )
    return parts, table


def erase(tx: Transaction, erased: Erased) -> None:
    # The session of a push to this one location is usually named after its gateway or device.
    tx.execute(
        f"""
        UPDATE deliveries SET session_id = :struck, session_key = NULL
        WHERE tenant = :tenant AND starts_with(session_id, :malo_id || '/')
          AND (:everywhere OR {_OF_LOCATION})
        """,
        struck=STRUCK,
        **parameters_of(erased),
    )
    # Whoever knows how a sender forms its session ids could find the delivery by their digest.
    tx.execute(
        f"""
        UPDATE deliveries SET session_key = NULL
        WHERE tenant = :tenant AND session_id ~ :pattern AND (:everywhere OR {_OF_LOCATION})
        """,
        **parameters_of(erased),
    )
    scrub_texts(tx, erased, "deliveries", ["session_id", "actor"], _OF_LOCATION)
    scrub_documents(tx, erased, "deliveries", "receipt", _OF_LOCATION)
    texts = ["sender_mp_id", "document_number", "reason", "on_behalf_of"]
    scrub_texts(tx, erased, "parts", [*texts, "withdrawn_by", "withdrawal_reason"], _OF_LOCATION)
