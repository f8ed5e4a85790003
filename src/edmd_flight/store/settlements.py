"""Frozen settlements: their lines, and how far their late changes have been announced."""

from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from domain.erasure import STRUCK, Erased
from domain.export import INSTANT
from domain.settlement.lines import FROZEN_LINES
from domain.settlement.periods import Period
from domain.vocabulary import Sparte
from edmd_flight.store.database import Transaction
from edmd_flight.store.scrubbing import parameters_of, scrub_texts

_OF_LOCATION = """
    :malo_id = ANY(malo_ids) OR settlement_id IN (
        SELECT settlement_id FROM settlement_lines WHERE tenant = :tenant AND malo_id = :malo_id
    )
"""


@dataclass(frozen=True)
class SettlementRecord:
    name: str
    period: Period
    as_of_us: int
    as_of_stated: bool
    sparte: Sparte | None
    location_count: int
    """How many locations the request named. Zero stands for the whole portfolio."""
    totals: str
    digest: str
    actor: str
    frozen_us: int
    settlement_id: int = 0
    """Rises with each one that is stored."""


_SELECT = """
    SELECT settlement_id, name, from_us, to_us, gas_from_us, gas_to_us, as_of_us, as_of_stated,
           sparte, cardinality(malo_ids) AS location_count, totals, digest, actor, frozen_us
    FROM settlements WHERE tenant = :tenant
"""


def record_settlement(
    tx: Transaction, record: SettlementRecord, malo_ids: pa.Array | None, lines: pa.Table
) -> bool:
    """Stores nothing, and returns False, if the name is taken."""
    settlement_id = tx.value(
        """
        INSERT INTO settlements (
            tenant, name, from_us, to_us, gas_from_us, gas_to_us, as_of_us, as_of_stated, sparte,
            malo_ids, totals, digest, actor, frozen_us
        ) VALUES (
            :tenant, :name, :from_us, :to_us, :gas_from_us, :gas_to_us, :as_of_us, :as_of_stated,
            :sparte::smallint, :malo_ids::text[], :totals, :digest, :actor, :frozen_us
        )
        ON CONFLICT DO NOTHING RETURNING settlement_id
        """,
        malo_ids=pa.array([], pa.string()) if malo_ids is None else malo_ids,
        **vars(record),
        **asdict(record.period),
    )
    if settlement_id is None:
        return False
    columns = {name: _stored(lines[name]) for name in FROZEN_LINES.names}
    tx.copy("settlement_lines", columns | {"settlement_id": pa.repeat(settlement_id, len(lines))})
    tx.execute(
        "INSERT INTO settlement_cursors VALUES (:tenant, :id, :as_of_us)",
        id=settlement_id,
        as_of_us=record.as_of_us,
    )
    return True


def find_settlement(tx: Transaction, name: str) -> SettlementRecord | None:
    return next(map(_record, tx.rows(f"{_SELECT} AND name = :name", name=name)), None)


def find_settlements(
    tx: Transaction, sparte: Sparte | None, highest_id: int = 2**62, limit: int | None = None
) -> list[SettlementRecord]:
    """Newest first. With a Sparte, only those that were frozen for that one alone."""
    rows = tx.rows(
        f"""
        {_SELECT} AND settlement_id <= :highest_id {"" if sparte is None else "AND sparte = :only"}
        ORDER BY settlement_id DESC LIMIT :limit::bigint
        """,
        only=sparte,
        highest_id=highest_id,
        limit=limit,
    )
    return list(map(_record, rows))


def named_in(tx: Transaction, record: SettlementRecord) -> pa.Array | None:
    """None for the whole portfolio."""
    if not record.location_count:
        return None
    sql = "SELECT unnest(malo_ids) FROM settlements WHERE tenant = :tenant AND settlement_id = :id"
    return tx.query(sql, id=record.settlement_id)[0].combine_chunks()


def read_lines(tx: Transaction, record: SettlementRecord) -> pa.Table:
    lines = tx.query(
        f"""
        SELECT {", ".join(FROZEN_LINES.names)} FROM settlement_lines
        WHERE tenant = :tenant AND settlement_id = :id ORDER BY line
        """,
        id=record.settlement_id,
    )
    return lines.cast(FROZEN_LINES).combine_chunks()


def tenants_with_news(tx: Transaction) -> list[str]:
    """Those whose clock has moved past a settlement's cursor."""
    sql = """
        SELECT DISTINCT tenant FROM settlement_cursors JOIN tenants USING (tenant)
        WHERE announced_us < clock_us
    """
    return list(tx.query(sql)[0].to_pylist())


def read_cursors(tx: Transaction) -> dict[int, int]:
    rows = tx.rows("SELECT * FROM settlement_cursors WHERE tenant = :tenant")
    return {row["settlement_id"]: row["announced_us"] for row in rows}


def move_cursor(tx: Transaction, record: SettlementRecord, old_us: int, new_us: int) -> bool:
    """Returns False if another server has moved it first."""
    moved = tx.execute(
        """
        UPDATE settlement_cursors SET announced_us = :new_us
        WHERE tenant = :tenant AND settlement_id = :id AND announced_us = :old_us
        """,
        id=record.settlement_id,
        old_us=old_us,
        new_us=new_us,
    )
    return moved > 0


def erase(tx: Transaction, erased: Erased) -> None:
    """The lines take the series' pseudonym, so that their intervals can still be found."""
    # A name may mention the location too. The settlement's id keeps the struck names distinct.
    tx.execute(
        f"""
        UPDATE settlements
        SET name = regexp_replace(name, :pattern, :struck, 'g') || '#' || settlement_id
        WHERE tenant = :tenant AND name ~ :pattern AND (:everywhere OR {_OF_LOCATION})
        """,
        struck=STRUCK,
        **parameters_of(erased),
    )
    scrub_texts(tx, erased, "settlements", ["actor"], _OF_LOCATION)
    for statement in (
        """
        UPDATE settlement_lines SET malo_id = :pseudonym, salt = NULL
        WHERE tenant = :tenant AND malo_id = :malo_id
        """,
        """
        UPDATE settlements SET malo_ids = array_replace(malo_ids, :malo_id, :pseudonym)
        WHERE tenant = :tenant AND :malo_id = ANY(malo_ids)
        """,
    ):
        tx.execute(statement, malo_id=erased.malo_id, pseudonym=erased.pseudonym)


def _stored(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == INSTANT:
        return column.cast(pa.int64())
    return column.cast(pa.string()) if pa.types.is_decimal(column.type) else column


def _record(row: dict[str, Any]) -> SettlementRecord:
    period = Period(*map(row.pop, ("from_us", "to_us", "gas_from_us", "gas_to_us")))
    sparte = row.pop("sparte")
    return SettlementRecord(period=period, sparte=None if sparte is None else Sparte(sparte), **row)
