"""Bulk writes of raw readings. Each is one import, which is stored whole and can be undone."""

import hashlib
from functools import partial
from typing import Literal

from domain.errors import InvalidInput, LimitExceeded, SessionConflict
from domain.gauges.admission import complete, content_hash
from domain.gauges.columns import Stated, check_columns, read_stated
from domain.gauges.vocabulary import Lifecycle
from edmd_flight.app.access import Action
from edmd_flight.app.gauges.operation import Operation, Session
from edmd_flight.app.gauges.receipts import GaugeReceipt
from edmd_flight.app.models import Label, Reason
from edmd_flight.app.uploads import Upload, UploadOptions
from edmd_flight.app.use_case import Context, use_case
from edmd_flight.store import locks
from edmd_flight.store.database import Transaction
from edmd_flight.store.gauges.operations import find_session

MAX_READINGS = 2_000_000
READING_BYTES = 500
"""While it is derived, a reading takes far more memory than an interval does."""


class ImportOptions(UploadOptions):
    table: Literal["readings"]
    session_id: Label | None = None
    reason: Reason | None = None


@use_case(Action.WRITE_TIMESERIES)
def import_raw_readings(context: Context, request: Upload[ImportOptions]) -> GaugeReceipt:
    """When this returns, the import is durable, unless it was only to be validated."""
    stated = _take_in(context, request)
    with context.writing() as tx:
        receipt = _import(context, tx, stated, request.options)
        if not (receipt.replayed or request.options.validate_only):
            request.check_not_abandoned()
            tx.commit()
    return receipt


def check_size(context: Context, readings: int, gauges: int = 0) -> None:
    limits = context.config.limits
    if readings > (most := min(limits.max_delivery_intervals, MAX_READINGS)):
        raise LimitExceeded(f"an import holds at most {most:,} readings")
    if gauges > (most := limits.max_request_locations):
        raise LimitExceeded(f"a request names at most {most:,} gauges (max_request_locations)")


def _take_in(context: Context, upload: Upload[ImportOptions]) -> Stated:
    check_columns(upload.schema)
    stated = read_stated(upload.table(context, partial(check_size, context), READING_BYTES))
    check_size(context, len(stated), len(stated.gauge_ids))
    if (staged := stated.lifecycles != Lifecycle.READING).any():
        raise InvalidInput(
            f"column lifecycle_state, row {staged.argmax()}: only ReplaceMeter writes final and "
            "initial states"
        )
    return stated


def _import(
    context: Context, tx: Transaction, stated: Stated, options: ImportOptions
) -> GaugeReceipt:
    key = None
    if options.session_id is not None and len(stated):
        key = hashlib.sha256(f"readings\n{options.session_id}".encode()).digest()
        locks.lock_session(tx, key)
    operation = Operation.on(context, tx, stated.gauge_ids)
    arrived = complete(stated, operation.gauges)
    arrived = arrived[arrived.order()]
    session = Session(options.session_id, key, content_hash(arrived) if key else b"")
    if key and (earlier := find_session(tx, key)):
        return _replay(session, *earlier)
    operation.store(arrived, stated.meter_numbers)
    return operation.finish(options.reason, validate_only=options.validate_only, session=session)


def _replay(session: Session, first_hash: bytes, first_receipt: str) -> GaugeReceipt:
    receipt = GaugeReceipt.model_validate_json(first_receipt)
    if session.content_hash != first_hash:
        raise SessionConflict(
            f"session_id {session.session_id!r} was used for other rows, in import "
            f"{receipt.import_id}; send these under a new one"
        )
    return receipt.model_copy(update={"replayed": True})
