"""Looks deliveries up for people, and records their withdrawal."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from domain.arrays import Ints, bounds_of, changes
from domain.calendar import EARLIEST_US, LATEST_US
from domain.resolve import NEVER_US
from domain.spans import Spans
from domain.vocabulary import Sparte
from edmd_flight.store.database import Transaction
from edmd_flight.store.deliveries import HAS_SERIES, IS_CORRECTION, Footprint, next_part_id
from edmd_flight.store.tiles import BLOCK_SERIES, member_bits

Row = dict[str, Any]

_HAS_CLAIMS = f"""
    AND EXISTS (
        SELECT FROM parts, unnest(:series_ids::bigint[]) AS series_id
        WHERE (parts.tenant, parts.delivery_id) = (deliveries.tenant, deliveries.delivery_id)
          AND start_us < :end_us AND end_us > :start_us AND {HAS_SERIES}
        OFFSET 0
    )
"""
_PART_COLUMNS = """
    part_id, delivery_id, version_us, start_us, end_us, sender_mp_id, document_number, pid, reason,
    on_behalf_of, method, withdrawn_us, withdrawn_by, withdrawal_reason
"""


@dataclass(frozen=True)
class DeliveryFilter:
    sparte: Sparte | None
    """Only deliveries that hold nothing else."""
    delivery_id: str | None = None
    source: str | None = None
    session_id: str | None = None
    recorded_from_us: int = 0
    recorded_to_us: int = NEVER_US
    series_ids: Ints | None = None
    """Only deliveries with a claim on one of these, and a part that overlaps the time below."""
    start_us: int = EARLIEST_US
    end_us: int = LATEST_US


def find_deliveries(tx: Transaction, wanted: DeliveryFilter, limit: int) -> list[Row]:
    """Newest first."""
    equal = [name for name in ("delivery_id", "source", "session_id") if getattr(wanted, name)]
    return tx.rows(
        f"""
        SELECT delivery_id, recorded_us, kind, source, actor, session_id, receipt FROM deliveries
        WHERE tenant = :tenant
          AND recorded_us >= :recorded_from_us AND recorded_us < :recorded_to_us
          AND spartes & ~:allowed = 0 {"".join(f" AND {name} = :{name}" for name in equal)}
          {"" if wanted.series_ids is None else _HAS_CLAIMS}
        ORDER BY recorded_us DESC LIMIT :limit
        """,
        allowed=-1 if wanted.sparte is None else 1 << wanted.sparte,
        limit=limit,
        **vars(wanted),
    )


def find_parts(
    tx: Transaction, delivery_ids: list[str], limit_each: int | None, first_part_id: int = 0
) -> list[Row]:
    """In order. Each also has its delivery's `part_count`, and whether it is all `withdrawn`."""
    return tx.rows(
        f"""
        SELECT part.* FROM unnest(:ids::text[]) AS id, LATERAL (
            SELECT * FROM (
                SELECT {_PART_COLUMNS}, count(*) OVER () AS part_count,
                       every(withdrawn_us IS NOT NULL) OVER () AS withdrawn
                FROM parts WHERE tenant = :tenant AND delivery_id = id
            ) AS own
            WHERE part_id >= :first_part_id ORDER BY part_id LIMIT :limit::bigint
        ) AS part
        """,
        ids=pa.array(delivery_ids, pa.string()),
        first_part_id=first_part_id,
        limit=limit_each,
    )


def describe_parts(tx: Transaction, part_ids: Ints) -> dict[int, Row]:
    rows = tx.rows(
        f"""
        SELECT {_PART_COLUMNS}, source, actor, {IS_CORRECTION} AS correction
        FROM parts JOIN deliveries USING (tenant, delivery_id)
        WHERE tenant = :tenant AND part_id = ANY(:part_ids::bigint[])
        """,
        part_ids=part_ids,
    )
    return {row["part_id"]: row for row in rows}


def standing_footprints(tx: Transaction, delivery_id: str) -> dict[int, Footprint]:
    """By part, for those that are not withdrawn. Other withdrawals of them wait for `tx`."""
    rows = tx.rows(
        """
        SELECT part_id, first_series, series_bits, start_us, end_us FROM parts
        WHERE tenant = :tenant AND delivery_id = :delivery_id AND withdrawn_us IS NULL
        ORDER BY part_id FOR UPDATE
        """,
        delivery_id=delivery_id,
    )
    return {row.pop("part_id"): Footprint(**row) for row in rows}


def mark_stale(tx: Transaction, windows: Spans) -> None:
    """Have the archiver resolve these windows again. Their series are locked, and in order."""
    blocks = windows.keys // BLOCK_SERIES
    heads = changes(blocks, windows.starts_us, windows.ends_us)
    firsts = bounds_of(heads)[:-1]
    columns = {
        "block": blocks[firsts],
        "members": np.bitwise_or.reduceat(member_bits(windows.keys), firsts),
        "turn": np.full(len(firsts), next_part_id(tx)),
        "start_us": windows.starts_us[firsts],
        "end_us": windows.ends_us[firsts],
    }
    tx.copy("stale_ranges", columns)


def withdraw(tx: Transaction, part_ids: Ints, withdrawn_us: int, actor: str, reason: str) -> None:
    """The session of a delivery that is withdrawn whole is free again, for importing it anew."""
    tx.execute(
        """
        UPDATE parts SET withdrawn_us = :us, withdrawn_by = :actor, withdrawal_reason = :reason
        WHERE tenant = :tenant AND part_id = ANY(:part_ids::bigint[])
        """,
        us=withdrawn_us,
        actor=actor,
        reason=reason,
        part_ids=part_ids,
    )
    tx.execute(
        """
        UPDATE deliveries SET session_key = NULL
        WHERE tenant = :tenant
          AND delivery_id = (
              SELECT delivery_id FROM parts WHERE tenant = :tenant AND part_id = :one
          )
          AND NOT EXISTS (
              SELECT FROM parts WHERE tenant = :tenant AND delivery_id = deliveries.delivery_id
                 AND withdrawn_us IS NULL
          )
        """,
        one=int(part_ids[0]),
    )
