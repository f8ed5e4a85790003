"""Deliveries and their parts: who sent what, when, and the receipt that they got."""

from dataclasses import asdict, dataclass

import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, ints_of, mask_of
from domain.resolve import NEVER_US, Parts
from domain.vocabulary import SeriesKind, Source
from edmd_flight.store.database import Transaction


@dataclass(frozen=True)
class DeliveryRecord:
    delivery_id: str
    recorded_us: int
    kind: SeriesKind
    session_id: str | None
    session_key: bytes | None
    content_hash: bytes
    source: Source
    actor: str
    reason: str | None
    receipt: str


@dataclass(frozen=True)
class PartRecord:
    part_id: int
    version_us: int
    substitute: bool
    sender_mp_id: str | None
    document_number: str | None
    pid: int | None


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


def next_part_id(tx: Transaction) -> int:
    """Draw it under the series' locks, so that on any one series ids rise with arrival."""
    return int(tx.value("SELECT nextval('part_ids')"))


def record_delivery(tx: Transaction, delivery: DeliveryRecord, part: PartRecord) -> None:
    tx.execute(
        """
        WITH delivery AS (
            INSERT INTO deliveries (
                tenant, delivery_id, recorded_us, kind, session_id, session_key, content_hash,
                source, actor, reason, receipt
            ) VALUES (
                :tenant, :delivery_id, :recorded_us, :kind, :session_id, :session_key::bytea,
                :content_hash, :source, :actor, :reason, :receipt
            )
        )
        INSERT INTO parts (
            tenant, part_id, delivery_id, version_us, substitute, sender_mp_id, document_number, pid
        ) VALUES (
            :tenant, :part_id, :delivery_id, :version_us, :substitute, :sender_mp_id,
            :document_number, :pid::int
        )
        """,
        **asdict(delivery),
        **asdict(part),
    )


def read_parts(tx: Transaction, part_ids: Ints) -> tuple[Parts, pa.Table]:
    """The named parts, which may repeat: what ranks them, and where they came from."""
    distinct_ids = pc.unique(pa.array(part_ids))
    table = tx.query(
        """
        SELECT part_id, version_us, recorded_us, withdrawn_us, substitute,
               coalesce(pid, 0) AS pid, source, sender_mp_id, delivery_id,
               CASE source WHEN 'CORRECTION' THEN source ELSE 'INITIAL' END AS allocation_version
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
