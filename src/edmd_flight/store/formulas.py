"""The formulas of virtual meters, as they were known at any time."""

from decimal import Decimal

import pyarrow as pa

from domain.obis import Direction
from domain.settlement.formulas import Formula, Rule
from domain.vocabulary import Sparte
from edmd_flight.store.database import Transaction
from edmd_flight.store.master_data import KNOWN

_COLUMNS = "malo_id, sparte, direction, rule, sources, from_us, to_us, participant, fraction"


def find_formulas(tx: Transaction, malo_ids: pa.Array | None, as_of_us: int) -> list[Formula]:
    """Those of the locations and of all that these are calculated from; or all."""
    located = "" if malo_ids is None else "AND malo_id = ANY(:malo_ids::text[])"
    rows = tx.rows(
        f"""
        WITH RECURSIVE needed AS (
            SELECT {_COLUMNS} FROM formulas WHERE tenant = :tenant AND {KNOWN} {located}
            UNION
            SELECT source.* FROM needed, LATERAL (
                SELECT {_COLUMNS} FROM formulas
                WHERE tenant = :tenant AND {KNOWN} AND malo_id = ANY(needed.sources)
            ) AS source
        )
        SELECT * FROM needed ORDER BY malo_id, sparte, from_us
        """,
        malo_ids=malo_ids,
        as_of_us=as_of_us,
    )
    return [
        Formula(
            malo_id=row["malo_id"],
            sparte=Sparte(row["sparte"]),
            direction=Direction(row["direction"]),
            rule=Rule(row["rule"]),
            sources=tuple(row["sources"]),
            from_us=row["from_us"],
            to_us=row["to_us"],
            participant=row["participant"],
            fraction=None if row["fraction"] is None else Decimal(row["fraction"]),
        )
        for row in rows
    ]
