"""An operator vouches for flagged values. They stay as they are, findings included."""

from domain.errors import FailedPrecondition, StaleValue
from domain.quantities import from_millionths
from edmd_flight.app.access import Action
from edmd_flight.app.commands import Command, command
from edmd_flight.app.locations import LocationRange
from edmd_flight.app.models import Label, MeteringInstant, Model, ObisCode, Quantity, Reason
from edmd_flight.app.revalidation import accepted, doubted, revalidate
from edmd_flight.app.use_case import Context
from edmd_flight.store import acceptances, clock, locks
from edmd_flight.store.database import Transaction


class AcceptReadings(Command, LocationRange):
    obis_code: ObisCode
    dtm_from: MeteringInstant
    dtm_to: MeteringInstant
    reason: Reason
    accepted_by: Label | None = None
    original_kwh: Quantity | None = None


class Accepted(Model):
    accepted_count: int
    already_accepted_count: int


@command(Action.WRITE_CORRECTIONS)
def accept_readings(context: Context, tx: Transaction, request: AcceptReadings) -> Accepted:
    series, _ = request.find(context, tx)
    locks.lock_series(tx, series.ids)
    now_us = clock.now_us(tx)
    doubts = doubted(*revalidate(context, tx, series, request.from_us, request.to_us, now_us))
    if not len(doubts):
        raise FailedPrecondition("no value in force that starts in this range is marked V03 or V04")
    total = from_millionths(sum(doubts.cells.values[doubts.first_cells].tolist()))
    if request.original_kwh not in (None, total):
        raise StaleValue(f"the flagged values now add up to {total}, not {request.original_kwh}")
    new = doubts[~accepted(tx, doubts, now_us)]
    acceptances.record_acceptances(
        tx, new, clock.stamp(tx), context.caller.name, request.accepted_by, request.reason
    )
    return Accepted(accepted_count=len(new), already_accepted_count=len(doubts) - len(new))
