"""Strikes an erased location's id from a table's columns. Table and column names are constants."""

import json
from collections.abc import Sequence

from domain.erasure import STRUCK, Erased
from edmd_flight.store.database import Transaction


def scrub_texts(tx: Transaction, erased: Erased, table: str, columns: Sequence[str]) -> None:
    scrubbed = (f"{name} = regexp_replace({name}, :pattern, :struck, 'g')" for name in columns)
    tx.execute(
        f"""
        UPDATE {table} SET {", ".join(scrubbed)}
        WHERE tenant = :tenant AND concat_ws(' ', {", ".join(columns)}) ~ :pattern
        """,
        pattern=erased.pattern,
        struck=STRUCK,
    )


def scrub_documents(tx: Transaction, erased: Erased, table: str, column: str) -> None:
    """The column holds JSON."""
    rows = tx.rows(
        f"""
        SELECT ctid::text AS place, {column} AS document FROM {table}
        WHERE tenant = :tenant AND strpos(upper({column} COLLATE "C"), :malo_id) > 0 FOR UPDATE
        """,
        malo_id=erased.malo_id,
    )
    for row in rows:
        row["document"] = json.dumps(erased.from_document(json.loads(row["document"])))
    tx.execute_each(f"UPDATE {table} SET {column} = :document WHERE ctid = :place::text::tid", rows)
