"""The messages that their senders have cancelled, whether they have arrived yet or not."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from domain.arrays import Mask, ints_of
from domain.erasure import Erased
from edmd_flight.store.database import Transaction
from edmd_flight.store.scrubbing import scrub_texts


def record_cancellation(
    tx: Transaction, sender_mp_id: str, document_number: str, actor: str, reason: str
) -> None:
    """Of several for one message, the first is kept."""
    tx.execute(
        """
        INSERT INTO cancellations (tenant, sender_mp_id, document_number, actor, reason)
        SELECT :tenant::text, :sender::text, :number::text, :actor::text, :reason::text
        WHERE NOT EXISTS (
            SELECT FROM cancellations
            WHERE tenant = :tenant AND sender_mp_id = :sender AND document_number = :number
        )
        """,
        sender=sender_mp_id,
        number=document_number,
        actor=actor,
        reason=reason,
    )


def standing_parts(
    tx: Transaction, sender_mp_id: str, document_number: str
) -> list[tuple[str, int]]:
    """The delivery and part of each copy of the message that is not withdrawn."""
    rows = tx.rows(
        """
        SELECT delivery_id, part_id FROM parts
        WHERE tenant = :tenant AND sender_mp_id = :sender AND document_number = :number
          AND withdrawn_us IS NULL
        ORDER BY part_id
        """,
        sender=sender_mp_id,
        number=document_number,
    )
    return [(row["delivery_id"], row["part_id"]) for row in rows]


def mark_cancelled(
    tx: Transaction, senders: Sequence[str | None], numbers: Sequence[str | None]
) -> Mask:
    """One entry for each sender and document number. A message that lacks either is never."""
    cancelled = np.zeros(len(senders), np.bool_)
    if any(senders) and any(numbers):
        found = tx.query(
            """
            SELECT place - 1 FROM unnest(:senders::text[], :numbers::text[])
                WITH ORDINALITY AS messages (sender_mp_id, document_number, place)
            JOIN cancellations USING (sender_mp_id, document_number) WHERE tenant = :tenant
            """,
            senders=pa.array(senders, pa.string()).fill_null(""),
            numbers=pa.array(numbers, pa.string()).fill_null(""),
        )
        cancelled[ints_of(found[0])] = True
    return cancelled


def withdraw_on_arrival(tx: Transaction, delivery_id: str) -> None:
    """Its cancelled parts are withdrawn at the instant of their recording, and so never count."""
    tx.execute(
        """
        UPDATE parts
        SET withdrawn_us = recorded_us, withdrawn_by = cancellations.actor,
            withdrawal_reason = cancellations.reason
        FROM deliveries JOIN cancellations USING (tenant)
        WHERE deliveries.tenant = :tenant AND deliveries.delivery_id = :delivery_id
          AND (parts.tenant, parts.delivery_id) = (:tenant, :delivery_id)
          AND parts.sender_mp_id = cancellations.sender_mp_id
          AND parts.document_number = cancellations.document_number
        """,
        delivery_id=delivery_id,
    )


def credit_to_import(tx: Transaction, messages: Sequence[tuple[str, str]], import_id: str) -> None:
    """For the senders and document numbers that the import was the first to cancel."""
    tx.execute(
        """
        UPDATE cancellations SET import_id = :import_id
        WHERE tenant = :tenant AND (sender_mp_id, document_number) IN (
            SELECT * FROM unnest(:senders::text[], :numbers::text[])
        )
        """,
        senders=pa.array([sender for sender, _ in messages], pa.string()),
        numbers=pa.array([number for _, number in messages], pa.string()),
        import_id=import_id,
    )


def lift_cancellations(tx: Transaction, import_id: str) -> int:
    """What they withdrew stays withdrawn, until it is delivered anew. Returns their number."""
    sql = "DELETE FROM cancellations WHERE tenant = :tenant AND import_id = :import_id"
    return tx.execute(sql, import_id=import_id)


def erase(tx: Transaction, erased: Erased) -> None:
    texts = ["sender_mp_id", "document_number", "actor", "reason"]
    scrub_texts(tx, erased, "cancellations", texts, own="FALSE")
