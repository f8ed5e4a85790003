"""The queue of events that are yet to be delivered."""

from collections.abc import Sequence

from domain.erasure import Erased
from edmd_flight.store.database import Transaction
from edmd_flight.store.scrubbing import scrub_documents


def enqueue(tx: Transaction, event_type: str, events: Sequence[tuple[str | None, str]]) -> None:
    """Each event is its subject and its data as JSON."""
    tx.execute_each(
        """
        INSERT INTO outbox (tenant, event_type, subject, data)
        VALUES (:tenant, :event_type, :subject, :data)
        """,
        [{"event_type": event_type, "subject": subject, "data": data} for subject, data in events],
    )


def erase(tx: Transaction, erased: Erased) -> None:
    tx.execute("DELETE FROM outbox WHERE tenant = :tenant AND subject = :id", id=erased.malo_id)
    scrub_documents(tx, erased, "outbox", "data")
