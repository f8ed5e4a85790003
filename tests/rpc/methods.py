"""A row for every method of `edmd.v1`: its action, and a request that works on `Holdings`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tests.rpc.helpers import ERROR_CODE, REGISTER, correct, correction, gap, slots
from tests.support.rpc import METHODS
from tests.support.wire import MALO, readings

LOCATION = {"malo_id": MALO}


@dataclass(frozen=True)
class Holdings:
    """A tenant's data, on which every method has something to show or to change."""

    delivery_id: str

    @classmethod
    def stored_through(cls, wire, rpc):
        qualities = ["MEASURED"] * 3 + ["FAULTY", "ESTIMATED"]
        receipt = wire.put(readings([1, 2, ERROR_CODE, 4, 5], quality=qualities))
        correct(rpc, correction(1, 3))
        return cls(receipt["delivery_id"])


class Method(NamedTuple):
    action: str
    request: Callable[[Holdings], dict]
    found: Callable[[object], object] | None
    """Whether an answer rests on the holdings. None if the method needs none."""


TABLE = {
    "AcceptReadings": Method(
        "write-corrections",
        lambda held: REGISTER | slots(2) | {"reason": "checked"},
        lambda answer: answer.accepted_count,
    ),
    "CorrectReadings": Method(
        "write-corrections",
        lambda held: LOCATION | {"corrections": [correction(0, 7)]},
        lambda answer: answer.receipt.superseded,
    ),
    "EraseLocation": Method(
        "write-gdpr-erasure",
        lambda held: LOCATION | {"reason": "asked for"},
        lambda answer: answer.subject_unlinked,
    ),
    "GetBillingPeriod": Method(
        "read-billing-period",
        lambda held: LOCATION | slots(0, 5),
        lambda answer: answer.billing_period.interval_count,
    ),
    "GetDelivery": Method(
        "read-timeseries",
        lambda held: {"delivery_id": held.delivery_id},
        lambda answer: answer.delivery.parts,
    ),
    "GetLatestReading": Method(
        "read-timeseries", lambda held: LOCATION, lambda answer: answer.reading.value
    ),
    "ListConfirmations": Method(
        "read-timeseries", lambda held: {}, lambda answer: answer.confirmations
    ),
    "ListDeliveries": Method("read-timeseries", lambda held: {}, lambda answer: answer.deliveries),
    "ListQualityAssessments": Method(
        "read-timeseries", lambda held: LOCATION, lambda answer: answer.assessments
    ),
    "ListReadingChanges": Method(
        "read-corrections", lambda held: LOCATION, lambda answer: answer.changes
    ),
    "RescoreReadings": Method(
        "write-quality-rescore", lambda held: LOCATION, lambda answer: answer.rows_rescored
    ),
    "SubstituteGaps": Method(
        "write-timeseries", lambda held: gap(0, 5), lambda answer: answer.series_count
    ),
    "SubstituteReadings": Method(
        "write-timeseries", lambda held: REGISTER | gap(0, 5), lambda answer: answer.intervals
    ),
    "ValidateReadings": Method(
        "read-timeseries", lambda held: LOCATION, lambda answer: answer.marked
    ),
    "WithdrawDelivery": Method(
        "write-timeseries",
        lambda held: {"delivery_id": held.delivery_id, "reason": "wrong meter"},
        lambda answer: answer.removed,
    ),
}

COMMANDS = [name for name in TABLE if "validate_only" in METHODS[name][1].input_type.fields_by_name]
