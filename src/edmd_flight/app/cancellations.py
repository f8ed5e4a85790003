"""A sender cancels one of its messages, which may not have arrived yet."""

from collections.abc import Mapping

from edmd_flight.app.files.states import gauges_following
from edmd_flight.app.use_case import Context
from edmd_flight.app.withdrawal import WithdrawDelivery, withdraw
from edmd_flight.store import cancellations, locks, stated_states
from edmd_flight.store.database import Transaction


def cancel_messages(
    context: Context, tx: Transaction, reasons: Mapping[tuple[str, str], str]
) -> int:
    """Withdraw every copy that is stored, and any that comes later. Returns how many there were.

    A message is known by its sender and its document number. `tx` must be writing alone, or it
    and a message's own could each miss the other.
    """
    # A withdrawal ends by taking the clock, after which no series' lock may be waited for.
    locks.lock_all_series(tx)
    locations, count = stated_states.of_messages(tx, list(reasons))
    with gauges_following(context, tx, locations):
        for (sender_mp_id, document_number), reason in reasons.items():
            cancellations.record_cancellation(
                tx, sender_mp_id, document_number, context.caller.name, reason
            )
            for delivery_id, part_id in cancellations.standing_parts(
                tx, sender_mp_id, document_number
            ):
                request = WithdrawDelivery(delivery_id=delivery_id, part_id=part_id, reason=reason)
                count += len(withdraw(context, tx, request).part_ids)
    return count
