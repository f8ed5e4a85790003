"""The one step by which intervals are stored, whichever use case they come from."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import cast

import numpy as np

from domain.arrangement import arrange, content_hash, for_storage, split_overridden
from domain.arrays import Codes, mask_of
from domain.calendar import DAY_US, from_us, to_us
from domain.effects import effects_of
from domain.errors import InvalidInput, LimitExceeded, SessionConflict
from domain.grades import grade_delivery, grade_patch
from domain.intake import Readings
from domain.resolve import NEVER_US, OVERRIDDEN, Parts, resolve
from domain.runs import NO_RUNS, Runs
from domain.series import Series
from domain.spans import Spans
from domain.validation.rules import Validated, validate
from domain.validation.spikes import NO_CAPACITIES, Peaks, SpikeCheck
from domain.versions.ranking import Trait
from domain.versions.ties import digests_of
from domain.vocabulary import Finding, SeriesKind, Source, SubstitutionMethod
from edmd_flight.app.capacities import find_capacities
from edmd_flight.app.changes import Arrival, Changes
from edmd_flight.app.erased_rows import set_erased_aside, without_erased
from edmd_flight.app.gas.factors import lock_for_factors
from edmd_flight.app.gas.volumes import with_stored_zustandszahl
from edmd_flight.app.metrics import count_delivery
from edmd_flight.app.receipts import Receipt, contradiction_warnings, draw_up_receipt
from edmd_flight.app.use_case import Context
from edmd_flight.store import cancellations, clock, deliveries, hot, locks, meters, registry
from edmd_flight.store.claims import Claims, read_claims_around
from edmd_flight.store.database import Transaction
from edmd_flight.store.deliveries import DeliveryRecord, Footprint, PartRecord
from edmd_flight.store.gas_conversions import record_conversions
from edmd_flight.store.in_force import read_in_force
from edmd_flight.store.outset import Outset, read_outset

MAX_METERS = 100
"""How many MeLos one delivery may name for one series. Each makes a part."""


@dataclass(frozen=True)
class Part:
    version_us: int | None = None
    """When the sender stated the values. None stands for the time of arrival."""
    sender_mp_id: str | None = None
    document_number: str | None = None
    pid: int | None = None
    reason: str | None = None
    on_behalf_of: str | None = None
    method: SubstitutionMethod | None = None
    """Set for the server's own substitutes."""
    logged_us: int | None = None
    """When a log such as Kafka took the values. It takes the place of the time of arrival."""
    meter: int = 0
    """The number of its MeLo or device. It is filled in from the readings' `meter_ids`."""


@dataclass(frozen=True)
class Delivery:
    readings: Readings
    """A run's part id is its part's place in `parts`. Where parts overlap, versions decide."""
    source: Source
    parts: Sequence[Part] = (Part(),)
    kind: SeriesKind = SeriesKind.BILLING
    session_id: str | None = None
    is_patch: bool = False
    """Corrections and substitutes are scattered among other values, so gaps in them are none."""
    validate_only: bool = False
    session_salt: str = ""
    """Tells apart deliveries that may rightly have the same session id."""
    doubts_spikes: bool = False
    """Whether a V04 value is stored as PRELIMINARY."""
    is_derived: bool = False
    """Set by the derivation from gauges, which alone has the source DERIVED."""
    is_scattered: bool = False
    """It is no patch, but is judged value by value like one."""
    is_spreadsheet: bool = False
    replaces: bool = False
    """Whether an operator sends it to replace what is there, as `--replace` says."""
    recorded_us: int | None = None
    """For what follows from another change in the same transaction: that change's instant."""

    @property
    def is_correction(self) -> bool:
        return self.is_patch and self.source == Source.CORRECTION

    def traits_of(self, part: Part) -> Trait:
        """What decides, beside its version, how one of its parts ranks."""
        if self.is_patch or self.is_derived:
            return Trait.MEND if self.is_correction else Trait(0)
        applying = {
            Trait.VERSIONED: part.version_us is not None,
            Trait.MSCONS: self.source == Source.MSCONS,
            Trait.SPREADSHEET: self.is_spreadsheet,
            Trait.MEND: self.replaces,
        }
        return Trait(Trait.WEIGHED + sum(trait for trait, applies in applying.items() if applies))

    @property
    def session_key(self) -> bytes | None:
        if self.session_id is None:
            return None
        scope = f"{self.kind}{self.session_salt}"
        return hashlib.sha256(f"{scope}\n{self.session_id}".encode()).digest()


def write_delivery(
    context: Context,
    tx: Transaction,
    delivery: Delivery,
    around: tuple[Spans, Claims] | None = None,
) -> Receipt:
    """Validate and store a delivery. It is durable once `tx` commits, which must follow at once.

    If its session was stored before, nothing is written, and the first receipt is returned.
    `around` is what `read_claims_around` gives for the rows, if it was read under their locks.
    """
    context.caller.check_writes(np.unique(delivery.readings.series.spartes).tolist())
    if delivery.source == Source.DERIVED and not delivery.is_derived:
        raise InvalidInput("source: DERIVED is kept for what the server derives from gauges")
    if session_key := delivery.session_key:
        locks.lock_session(tx, session_key)
    outset = read_outset(tx, delivery.readings.earliest_us, session_key)
    if outset.may_be_erased:
        readings = set_erased_aside(tx, delivery.readings, all_or_none=delivery.is_correction)
        delivery = replace(delivery, readings=readings)
    lock_for_factors(tx, delivery.readings.series)
    series, peaks, runs = _register(tx, delivery)
    delivery, runs = _split_by_meter(tx, delivery, runs)
    runs = arrange(runs, series)
    digest = content_hash(runs, delivery.readings.dropped_count) if session_key else b""
    if outset.session:
        return _replay(delivery, digest, *outset.session)

    runs, conversions = with_stored_zustandszahl(context, tx, series, runs)
    validated, grades = _validate(context, tx, delivery, outset, runs, series, peaks)
    if around is None:
        locks.lock_series(tx, series.ids)
    risen = validated.noteworthy_peaks
    registry.store_peaks(tx, series.ids[risen], validated.peaks[risen])

    delivery_id = str(uuid.uuid4())
    new, parts, arrived_us = _record_parts(tx, delivery, delivery_id, validated.runs, series)
    if conversions:
        record_conversions(tx, replace(conversions, part_ids=parts.ids[conversions.part_ids]))
    cancelled = int(np.count_nonzero(parts.withdrawn_us != NEVER_US))
    windows, stored = around or read_claims_around(
        tx, context.warehouse, delivery.kind, new.spans.hulls()
    )
    hot.write_runs(tx, delivery.kind, new)
    before = resolve(stored.runs, stored.parts).overlapping(windows)
    after = resolve(Runs.concat([stored.runs, new]), stored.parts + parts).overlapping(windows)
    displaced = NO_RUNS if delivery.is_patch else _displaced_corrections(stored, before, after)
    effects = effects_of(new, before, after)
    receipt = draw_up_receipt(delivery.readings, series, validated, grades, effects, displaced)
    receipt.warnings.extend(contradiction_warnings(series, new, after))
    if not delivery.is_patch and (kept := _count_kept_mends(stored, new, after)):
        receipt.warnings.append(
            f"{kept:,} interval(s) of a correction stay in force: this delivery repeats the "
            "values that were corrected, or is older or provisional"
        )
    if cancelled:
        receipt.warnings.append(f"{cancelled:,} message(s) had been cancelled, and do not count")
    sequels = []
    if delivery.kind == SeriesKind.BILLING and len(new):
        arrival = Arrival(
            delivery_id, delivery.source, delivery.is_patch, new, grades, receipt, displaced
        )
        sequels = context.react(tx, Changes(series, windows, before, after, arrived_us, arrival))
    if delivery.validate_only:
        return receipt
    receipt = _record(context, tx, delivery, delivery_id, digest, receipt, arrived_us)
    if cancelled:
        cancellations.withdraw_on_arrival(tx, delivery_id)
    for sequel in sequels:
        sequel(to_us(cast(datetime, receipt.recorded_at)))
    return receipt


def _register(tx: Transaction, delivery: Delivery) -> tuple[Series, Peaks, Runs]:
    """The series that have a row to store, sorted by their stored ids, and the runs under those."""
    named, runs = delivery.readings.series, delivery.readings.runs
    has_rows = np.bincount(runs.series_ids, minlength=len(named)) > 0
    series, peaks = registry.register_series(tx, delivery.kind, named[has_rows])
    stored_ids = np.zeros(len(named), np.int64)
    stored_ids[has_rows] = series.ids
    order = np.argsort(series.ids)
    series = series[order]
    return series, peaks[order], replace(runs, series_ids=stored_ids[runs.series_ids])


def _split_by_meter(tx: Transaction, delivery: Delivery, runs: Runs) -> tuple[Delivery, Runs]:
    """Give each part one meter number. Nearly every series has one meter, so few parts split."""
    if (meter_ids := delivery.readings.meter_ids) is None or not len(runs):
        return delivery, runs
    series_ids, ids, places = meter_ids.distinct(runs)
    if np.bincount(series_ids).max() > MAX_METERS:
        raise LimitExceeded(f"column melo_id names more than {MAX_METERS} MeLos for one series")
    locks.lock_series(tx, series_ids)
    numbers = meters.number_meters(tx, series_ids, ids)[places]
    width = int(numbers.max()) + 1
    pairs, part_ids = np.unique(runs.part_ids * width + numbers, return_inverse=True)
    parts = [replace(delivery.parts[pair // width], meter=pair % width) for pair in pairs.tolist()]
    return replace(delivery, parts=parts), replace(runs, part_ids=part_ids)


def _replay(delivery: Delivery, digest: bytes, first_digest: bytes, first_receipt: str) -> Receipt:
    receipt = Receipt.model_validate_json(first_receipt)
    if len(delivery.readings.erased) and delivery.readings.dropped_count > receipt.dropped:
        raise SessionConflict(
            f"session_id {delivery.session_id!r} was stored before an erasure, as delivery "
            f"{receipt.delivery_id}, so these rows can no longer be compared with it"
        )
    if digest != first_digest:
        raise SessionConflict(
            f"session_id {delivery.session_id!r} was used for other rows, in delivery "
            f"{receipt.delivery_id}; send these under a new one"
        )
    return receipt.model_copy(update={"replayed": True})


def _validate(
    context: Context,
    tx: Transaction,
    delivery: Delivery,
    outset: Outset,
    runs: Runs,
    series: Series,
    peaks: Peaks,
) -> tuple[Validated, Codes]:
    thresholds = context.config.quality.thresholds
    capacities = find_capacities(tx, series) if outset.any_capacity else NO_CAPACITIES
    check = SpikeCheck(runs, series, peaks, thresholds, np.zeros(len(series)), capacities)
    if len(openings := check.wanting_previous()):
        locks.lock_series(tx, series.ids)
        just_before = Spans(openings.series_ids, openings.starts_us - 1, openings.starts_us)
        _, previous = read_in_force(tx, context.warehouse, delivery.kind, just_before)
        check = check.with_previous(previous)
    validated = validate(check, outset.now_us)
    if delivery.doubts_spikes:
        validated = validated.with_spikes_preliminary()
    if delivery.is_patch or delivery.is_scattered:
        validated = validated.value_by_value()
        # A derivation marks V11 itself, and the bit that keeps its voids out of force.
        own = runs.cells.findings & np.uint16(OVERRIDDEN | int(Finding.V11))
        findings = validated.runs.cells.findings | own
        validated = replace(validated, runs=validated.runs.with_findings(findings))
        return validated, grade_patch(validated.runs)
    return validated, grade_delivery(validated.runs, split_overridden(validated.runs)[0], series)


def _record_parts(
    tx: Transaction, delivery: Delivery, delivery_id: str, runs: Runs, series: Series
) -> tuple[Runs, Parts, int]:
    """The runs as they are to be stored, their parts, and the time of their arrival."""
    runs = for_storage(runs, series)
    order = np.argsort(runs.part_ids, kind="stable")
    spans = runs.spans[order]
    bounds = np.searchsorted(runs.part_ids[order], np.arange(len(delivery.parts) + 1))
    count = len(delivery.parts)
    traits = np.array([delivery.traits_of(part) for part in delivery.parts], np.int64)
    is_versioned = (traits & int(Trait.VERSIONED)).any()
    digests = digests_of(runs, count) if is_versioned else np.zeros(count, np.int64)
    records = [
        PartRecord(
            version_us=part.logged_us if part.version_us is None else part.version_us,
            method=None if part.method is None else part.method.name,
            sender_mp_id=part.sender_mp_id,
            document_number=part.document_number,
            pid=part.pid,
            reason=part.reason,
            on_behalf_of=part.on_behalf_of,
            footprint=Footprint.of(spans[bounds[place] : bounds[place + 1]]),
            traits=int(traits[place]),
            digest=int(digests[place]),
            meter=part.meter,
        )
        for place, part in enumerate(delivery.parts)
    ]
    ids, versions_us, arrived_us = deliveries.record_parts(tx, delivery_id, records)
    if versions_us.max() > arrived_us + DAY_US:
        raise InvalidInput("version lies more than a day ahead, and would hide later deliveries")
    substitutes = np.array([part.method is not None for part in delivery.parts])
    cancelled = cancellations.mark_cancelled(
        tx, [part.sender_mp_id for part in records], [part.document_number for part in records]
    )
    parts = Parts(
        ids=ids,
        versions_us=versions_us,
        recorded_us=np.full(count, arrived_us),
        withdrawn_us=np.where(cancelled, arrived_us, NEVER_US),
        substitutes=substitutes,
        traits=traits,
        digests=digests,
        meters=np.array([part.meter for part in delivery.parts], np.int64),
    )
    return replace(runs, part_ids=ids[runs.part_ids]), parts, arrived_us


def _displaced_corrections(stored: Claims, before: Runs, after: Runs) -> Runs:
    correction_ids = stored.parts.ids[mask_of(stored.provenance["correction"])]
    if not len(correction_ids):
        return NO_RUNS
    were, are = (runs[np.isin(runs.part_ids, correction_ids)] for runs in (before, after))
    return were.where(~were.touching(are.spans))


def _count_kept_mends(stored: Claims, new: Runs, after: Runs) -> int:
    """How many mended intervals stay in force although the new claims overlap them."""
    mend_ids = stored.parts.ids[stored.parts.having(Trait.MEND)]
    if not len(mend_ids):
        return 0
    mends = after[np.isin(after.part_ids, mend_ids)]
    return int(np.count_nonzero(mends.touching(new.spans.union())))


def _record(
    context: Context,
    tx: Transaction,
    delivery: Delivery,
    delivery_id: str,
    digest: bytes,
    receipt: Receipt,
    arrived_us: int,
) -> Receipt:
    readings, recorded_us = delivery.readings, clock.stamp(tx, not_before_us=arrived_us)
    recorded_us = delivery.recorded_us or recorded_us
    receipt = receipt.model_copy(
        update={"delivery_id": delivery_id, "recorded_at": from_us(recorded_us)}
    )
    kept_receipt, kept_session_id = without_erased(readings, receipt, delivery.session_id)
    record = DeliveryRecord(
        delivery_id=delivery_id,
        recorded_us=recorded_us,
        kind=delivery.kind,
        spartes=int(np.bitwise_or.reduce(1 << readings.series.spartes)),
        session_id=kept_session_id,
        # A session in which nothing landed stays free, so that its rows can be mended and resent.
        session_key=delivery.session_key if len(readings.runs) else None,
        content_hash=digest,
        source=delivery.source,
        actor=context.caller.name,
        receipt=kept_receipt.model_dump_json(),
    )
    deliveries.record_delivery(tx, record)
    tx.after_commit(lambda: count_delivery(delivery.source, receipt))
    return receipt
