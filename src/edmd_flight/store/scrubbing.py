"""Strikes an erased location's id from a table's columns. Table and column names are constants."""

import json
from collections.abc import Sequence

from domain.erasure import STRUCK, Erased
from edmd_flight.store.database import Transaction


def scrub_texts(
    tx: Transaction,
    erased: Erased,
    table: str,
    columns: Sequence[str],
    own: str = "malo_id = :malo_id",
) -> None:
    """An id that could be mistaken is struck only from the location's `own` rows."""
    scrubbed = (f"{name} = regexp_replace({name}, :pattern, :struck, 'g')" for name in columns)
    tx.execute(
        f"""
        UPDATE {table} SET {", ".join(scrubbed)}
        WHERE tenant = :tenant AND concat_ws(' ', {", ".join(columns)}) ~ :pattern
          AND (:everywhere OR {own})
        """,
        struck=STRUCK,
        **parameters_of(erased),
    )


def scrub_documents(
    tx: Transaction, erased: Erased, table: str, column: str, own: str = "FALSE"
) -> None:
    """The column holds JSON. A document that names the location in a field is its own too."""
    rows = tx.rows(
        f"""
        SELECT ctid::text AS place, {column} AS document FROM {table}
        WHERE tenant = :tenant AND strpos(upper({column} COLLATE "C"), :malo_id) > 0
          AND (:everywhere OR {column} ~ :as_location OR {own})
        FOR UPDATE
        """,
        as_location=f'"(malo|melo)_ids?": ?(\\[[^]]*)?"{erased.malo_id}"',
        **parameters_of(erased),
    )
    for row in rows:
        row["document"] = json.dumps(erased.from_document(json.loads(row["document"])))
    tx.execute_each(f"UPDATE {table} SET {column} = :document WHERE ctid = :place::text::tid", rows)


def parameters_of(erased: Erased) -> dict[str, object]:
    return {
        "malo_id": erased.malo_id,
        "pattern": erased.pattern,
        "everywhere": erased.is_unmistakable,
    }
