"""The changes of gas factors that their locations' gauges have yet to follow."""

from domain.arrays import ints_of
from domain.spans import Spans
from edmd_flight.store.database import Transaction


def queue(tx: Transaction, factors: Spans) -> None:
    columns = {"series_id": factors.keys, "start_us": factors.starts_us, "end_us": factors.ends_us}
    tx.copy("gauge_backlog", columns)


def waiting_tenants(tx: Transaction) -> list[str]:
    return list(tx.query("SELECT DISTINCT tenant FROM gauge_backlog")["tenant"].to_pylist())


def take(tx: Transaction, limit: int) -> Spans:
    """They are back in the queue unless `tx` commits."""
    taken = tx.query(
        """
        DELETE FROM gauge_backlog WHERE tenant = :tenant AND position = ANY(ARRAY(
            SELECT position FROM gauge_backlog WHERE tenant = :tenant
            ORDER BY position LIMIT :limit FOR UPDATE SKIP LOCKED
        )) RETURNING series_id, start_us, end_us
        """,
        limit=limit,
    )
    return Spans(*map(ints_of, taken.columns))
