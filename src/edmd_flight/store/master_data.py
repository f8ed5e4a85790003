"""Master data: what holds for a location from one day to another, as it was known at any time."""

import pyarrow as pa

from edmd_flight.store.database import Transaction

KNOWN = "recorded_us <= :as_of_us AND (replaced_us IS NULL OR replaced_us > :as_of_us)"


def find_terms(tx: Transaction, malo_ids: pa.Array | None, as_of_us: int) -> pa.Table:
    """Of these locations, or of all."""
    located = "" if malo_ids is None else "AND malo_id = ANY(:malo_ids::text[])"
    return tx.query(
        f"""
        SELECT malo_id, sparte, from_us, to_us, direction, supplier, balancing_group, melo_ids,
               cadence_secs, capacity
        FROM master_data WHERE tenant = :tenant AND {KNOWN} {located}
        ORDER BY malo_id, sparte, from_us
        """,
        malo_ids=malo_ids,
        as_of_us=as_of_us,
    )
