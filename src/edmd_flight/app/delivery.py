"""The one step by which intervals are stored, whichever use case they come from."""

import hashlib
import uuid
from dataclasses import dataclass, replace

import numpy as np

from domain.arrangement import arrange, content_hash, for_storage, split_overridden
from domain.calendar import DAY_US, from_us
from domain.effects import Effects, effects_of
from domain.errors import InvalidInput, PermissionDenied, SessionConflict
from domain.grades import grade_delivery
from domain.intake import Readings
from domain.plausibility import Peaks, SpikeCheck
from domain.resolve import NEVER_US, Parts, resolve
from domain.runs import Runs
from domain.series import Series
from domain.spans import Spans
from domain.validation import Validated, validate
from domain.vocabulary import SeriesKind, Source, Sparte
from edmd_flight.app.receipts import Receipt, draw_up_receipt
from edmd_flight.app.use_case import Context
from edmd_flight.store import clock, deliveries, hot, locks, registry
from edmd_flight.store.claims import read_claims
from edmd_flight.store.database import Transaction
from edmd_flight.store.deliveries import DeliveryRecord, PartRecord


@dataclass(frozen=True)
class Delivery:
    readings: Readings
    source: Source
    kind: SeriesKind = SeriesKind.BILLING
    session_id: str | None = None
    version_us: int | None = None
    """When the sender stated the values. None stands for the time of arrival."""
    sender_mp_id: str | None = None
    document_number: str | None = None
    pid: int | None = None
    reason: str | None = None

    @property
    def session_key(self) -> bytes | None:
        if self.session_id is None:
            return None
        return hashlib.sha256(f"{self.kind}\n{self.session_id}".encode()).digest()


def write_delivery(context: Context, tx: Transaction, delivery: Delivery) -> Receipt:
    """Validate and store a delivery. It is durable once `tx` commits, which must follow at once.

    If its session was stored before, nothing is written, and the first receipt is returned.
    """
    _check_sparte(context, delivery.readings.series)
    if session_key := delivery.session_key:
        locks.lock_session(tx, session_key)
    series, peaks, runs = _register(tx, delivery)
    digest = content_hash(runs, len(delivery.readings.dropped)) if session_key else b""
    if session_key and (earlier := deliveries.find_session(tx, session_key)):
        return _replay(delivery, digest, *earlier)

    validated = _validate(context, tx, delivery, runs, series, peaks)
    grades = grade_delivery(validated.runs, split_overridden(validated.runs)[0], series)

    locks.lock_series(tx, series.ids)
    arrived_us = clock.now_us(tx)
    part = _new_part(tx, delivery, arrived_us)
    effects = _store(context, tx, delivery.kind, for_storage(validated.runs, series), part)
    risen = validated.noteworthy_peaks
    registry.store_peaks(tx, series.ids[risen], validated.peaks[risen])

    receipt = draw_up_receipt(delivery.readings, series, validated, grades, effects)
    return _record(context, tx, delivery, part, digest, receipt, arrived_us)


def _check_sparte(context: Context, series: Series) -> None:
    allowed = context.caller.sparte
    if allowed is not None and (others := series.spartes[series.spartes != allowed]).size:
        raise PermissionDenied(f"this key writes only {allowed.name}, not {Sparte(others[0]).name}")


def _register(tx: Transaction, delivery: Delivery) -> tuple[Series, Peaks, Runs]:
    """The series that have a row to store, sorted by their stored ids, and the runs arranged."""
    named, runs = delivery.readings.series, delivery.readings.runs
    has_rows = np.bincount(runs.series_ids, minlength=len(named)) > 0
    series, peaks = registry.register_series(tx, delivery.kind, named[has_rows])
    stored_ids = np.zeros(len(named), np.int64)
    stored_ids[has_rows] = series.ids
    order = np.argsort(series.ids)
    series = series[order]
    return (
        series,
        peaks[order],
        arrange(replace(runs, series_ids=stored_ids[runs.series_ids]), series),
    )


def _replay(delivery: Delivery, digest: bytes, first_digest: bytes, first_receipt: str) -> Receipt:
    receipt = Receipt.model_validate_json(first_receipt)
    if digest != first_digest:
        raise SessionConflict(
            f"session_id {delivery.session_id!r} was used for other rows, in delivery "
            f"{receipt.delivery_id}; send these under a new one"
        )
    return receipt.model_copy(update={"replayed": True})


def _validate(
    context: Context, tx: Transaction, delivery: Delivery, runs: Runs, series: Series, peaks: Peaks
) -> Validated:
    check = SpikeCheck(
        runs, series, peaks, context.config.quality.thresholds, np.zeros(len(series))
    )
    if len(openings := check.wanting_previous()):
        locks.lock_series(tx, series.ids)
        just_before = Spans(openings.series_ids, openings.starts_us - 1, openings.starts_us)
        claims = read_claims(tx, context.warehouse, delivery.kind, just_before)
        check = check.with_previous(resolve(claims.runs, claims.parts).overlapping(just_before))
    return validate(check, clock.now_us(tx))


def _new_part(tx: Transaction, delivery: Delivery, arrived_us: int) -> PartRecord:
    version_us = arrived_us if delivery.version_us is None else delivery.version_us
    if version_us > arrived_us + DAY_US:
        raise InvalidInput("version lies more than a day ahead, and would hide later deliveries")
    return PartRecord(
        part_id=deliveries.next_part_id(tx),
        version_us=version_us,
        substitute=False,
        sender_mp_id=delivery.sender_mp_id,
        document_number=delivery.document_number,
        pid=delivery.pid,
    )


def _store(
    context: Context, tx: Transaction, kind: SeriesKind, runs: Runs, part: PartRecord
) -> Effects:
    runs = replace(runs, part_ids=np.full(len(runs), part.part_id))
    stored = read_claims(tx, context.warehouse, kind, runs.spans.hulls())
    hot.write_runs(tx, kind, runs)
    new = Parts(
        ids=np.array([part.part_id]),
        versions_us=np.array([part.version_us]),
        recorded_us=np.array([0]),
        withdrawn_us=np.array([NEVER_US]),
        substitutes=np.array([part.substitute]),
    )
    return effects_of(runs, stored.runs, stored.parts + new)


def _record(
    context: Context,
    tx: Transaction,
    delivery: Delivery,
    part: PartRecord,
    digest: bytes,
    receipt: Receipt,
    arrived_us: int,
) -> Receipt:
    delivery_id, recorded_us = str(uuid.uuid4()), clock.stamp(tx, not_before_us=arrived_us)
    receipt = receipt.model_copy(
        update={"delivery_id": delivery_id, "recorded_at": from_us(recorded_us)}
    )
    record = DeliveryRecord(
        delivery_id=delivery_id,
        recorded_us=recorded_us,
        kind=delivery.kind,
        session_id=delivery.session_id,
        # A session in which nothing landed stays free, so that its rows can be mended and resent.
        session_key=delivery.session_key if len(delivery.readings.runs) else None,
        content_hash=digest,
        source=delivery.source,
        actor=context.caller.name,
        reason=delivery.reason,
        receipt=receipt.model_dump_json(),
    )
    deliveries.record_delivery(tx, record, part)
    return receipt
