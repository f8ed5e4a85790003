"""A sender cancels one of its messages, which may not have arrived yet."""

from edmd_flight.app.files.states import gauges_following
from edmd_flight.app.use_case import Context
from edmd_flight.app.withdrawal import WithdrawDelivery, withdraw
from edmd_flight.store import cancellations, locks, stated_states
from edmd_flight.store.database import Transaction


def cancel_message(
    context: Context, tx: Transaction, sender_mp_id: str, document_number: str, reason: str
) -> int:
    """Withdraw every copy that is stored, and any that comes later. Returns how many there were.

    `tx` must be writing alone, or it and the message's own could each miss the other.
    """
    # A withdrawal ends by taking the clock, after which no series' lock may be waited for.
    locks.lock_all_series(tx)
    locations, state_copies = stated_states.of_message(tx, sender_mp_id, document_number)
    with gauges_following(context, tx, locations):
        cancellations.record_cancellation(
            tx, sender_mp_id, document_number, context.caller.name, reason
        )
    copies = cancellations.standing_parts(tx, sender_mp_id, document_number)
    for delivery_id, part_id in copies:
        request = WithdrawDelivery(delivery_id=delivery_id, part_id=part_id, reason=reason)
        withdraw(context, tx, request)
    return len(copies) + state_copies
