"""Fills gaps with Ersatzwerte: those of one series, or all of a portfolio."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from domain.calendar import DAY_US, EARLIEST_US, HOUR_US, LATEST_US, QUARTER_HOUR_US, from_us, to_us
from domain.energy.tariffs import Tariffs, covered_otherwise, hours_of_other_tariffs
from domain.errors import LimitExceeded
from domain.intake import Readings
from domain.obis import are_tariffs
from domain.quantities import from_millionths
from domain.resolve import NEVER_US, resolve
from domain.runs import NO_RUNS, Runs
from domain.series import Series
from domain.slots import Room, Slots, beginnings, find_slots, origins_us
from domain.spans import Spans, overlaps
from domain.substitutes import references_among, substitute
from domain.vocabulary import SeriesKind, Source, SubstitutionMethod
from edmd_flight.app.access import Action
from edmd_flight.app.commands import Command, command
from edmd_flight.app.gas.factors import lock_for_factors
from edmd_flight.app.locations import named_locations, series_of, visible_series
from edmd_flight.app.models import LocationId, MeteringInstant, MethodName, Model, ObisCode, Reason
from edmd_flight.app.plausibility import read_judged
from edmd_flight.app.receipts import Receipt
from edmd_flight.app.use_case import Context
from edmd_flight.app.writing.delivery import Delivery, Part
from edmd_flight.app.writing.write import write_delivery
from edmd_flight.store import clock, locks
from edmd_flight.store.claims import read_claims
from edmd_flight.store.database import Transaction

_LISTED = Room(40_000, "40,000 intervals of one series")
"""A year of quarter-hours. An answer that lists more would be too large for gRPC clients."""
DEFAULT_STEP_US = QUARTER_HOUR_US


class _Substitution(Command):
    gap_from: MeteringInstant
    gap_to: MeteringInstant
    method: MethodName = SubstitutionMethod.PRIOR_PERIOD_AVERAGE
    prior_days: int = Field(default=7, ge=1, le=366)
    reason: Reason | None = None

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.gap_from >= self.gap_to:
            raise ValueError("gap_to must lie after gap_from")
        return self

    @property
    def surroundings_us(self) -> tuple[int, int]:
        """The time in which references are looked for. An hour allows for a clock change."""
        reach_us = self.prior_days * DAY_US + HOUR_US
        return to_us(self.gap_from) - reach_us, to_us(self.gap_to) + reach_us


class SubstituteReadings(_Substitution):
    malo_id: LocationId
    obis_code: ObisCode
    interval_secs: int | None = Field(default=None, ge=60, le=86_400)


class SubstituteGaps(_Substitution):
    malo_ids: list[str] | None = None


class Period(Model):
    dtm_from: datetime
    dtm_to: datetime


class Substitute(Period):
    value: Decimal
    method: MethodName


class Substituted(Model):
    receipt: Receipt | None
    intervals: list[Substitute]
    skipped_measured: list[Period]
    method_requested: MethodName
    methods_applied: list[MethodName]


class MethodCount(Model):
    method: MethodName
    intervals: int


class GapsSubstituted(Model):
    receipt: Receipt | None
    series_count: int
    method_requested: MethodName
    methods_applied: list[MethodCount]


@command(Action.WRITE_TIMESERIES)
def substitute_readings(
    context: Context, tx: Transaction, request: SubstituteReadings
) -> Substituted:
    series = series_of(context, tx, request.malo_id, request.obis_code)
    lock_for_factors(tx, series)
    locks.lock_series(tx, series.ids)
    start_us, until_us = to_us(request.gap_from), min(to_us(request.gap_to), clock.now_us(tx))
    in_force, new, skipped = _in_force(context, tx, series, request), NO_RUNS, NO_RUNS.spans
    if start_us < until_us:
        opening_us, step_us = _grid(context, tx, request, series, in_force)
        covered = in_force.billable().spans.union()
        skipped = overlaps(covered, series.windows(start_us, until_us))[2]
        if len(skipped) > _LISTED.intervals:
            raise LimitExceeded(f"one call lists at most {_LISTED.limit}; narrow the range")
        ranges, room = series.windows(opening_us, until_us), min(_LISTED, _room(context))
        covered += _hours_of_other_tariffs(context, tx, request, series.windows(start_us, until_us))
        slots = find_slots(ranges, np.array([step_us]), covered, start_us, room)
        new = _form(context, request, series, in_force, slots)
    return Substituted(
        receipt=_store(context, tx, request, series, new),
        intervals=[
            Substitute(
                dtm_from=from_us(slot_from_us),
                dtm_to=from_us(end_us),
                value=from_millionths(value),
                method=SubstitutionMethod(method),
            )
            for slot_from_us, end_us, value, method in zip(
                new.starts_us, new.ends_us, new.cells.values, new.part_ids, strict=True
            )
        ],
        skipped_measured=[
            Period(dtm_from=from_us(first_us), dtm_to=from_us(last_us))
            for first_us, last_us in zip(skipped.starts_us, skipped.ends_us, strict=True)
        ],
        method_requested=request.method,
        methods_applied=list(map(SubstitutionMethod, np.unique(new.part_ids))),
    )


@command(Action.WRITE_TIMESERIES)
def substitute_gaps(context: Context, tx: Transaction, request: SubstituteGaps) -> GapsSubstituted:
    """Fills the series that billing could add up, and that are read daily or more often.

    Time before a series' first value is no gap, and nor is time that another register of the
    location accounts for. A series with no value in reach is taken to have ended.
    """
    malo_ids = None if request.malo_ids is None else named_locations(context, request.malo_ids)
    series = visible_series(context, tx, malo_ids)
    series = series[series.billed]
    series = series[~series.erased]
    locks.lock_series(tx, series.ids)
    start_us, until_us = to_us(request.gap_from), min(to_us(request.gap_to), clock.now_us(tx))
    first_us, last_us = request.surroundings_us
    found, room = [], _room(context)
    for chunk in series.in_chunks(last_us - first_us):
        context.call.check_wanted()
        in_force = _in_force(context, tx, chunk, request)
        firsts, steps_us = beginnings(in_force)
        billable = in_force.billable().spans.union()
        filled = (steps_us <= DAY_US) & (firsts.starts_us < until_us)
        filled &= ~Tariffs.of(chunk, in_force).take_turns[chunk.index_of(firsts.series_ids)]
        ranges = replace(firsts.spans, ends_us=np.full(len(firsts), until_us))[filled]
        covered = billable + covered_otherwise(billable, chunk)
        slots = find_slots(ranges, steps_us[filled], covered, start_us, room)
        found.append(_form(context, request, chunk, in_force, slots))
        room = replace(room, intervals=room.intervals - len(found[-1]))
    new = Runs.concat(found)
    methods, counts = np.unique(new.part_ids, return_counts=True)
    return GapsSubstituted(
        receipt=_store(context, tx, request, series, new),
        series_count=len(np.unique(new.series_ids)),
        method_requested=request.method,
        methods_applied=[
            MethodCount(method=SubstitutionMethod(method), intervals=count)
            for method, count in zip(methods, counts.tolist(), strict=True)
        ],
    )


def _in_force(context: Context, tx: Transaction, series: Series, request: _Substitution) -> Runs:
    windows = series.windows(*request.surroundings_us)
    return read_judged(context, tx, series, windows, NEVER_US - 1)


def _hours_of_other_tariffs(
    context: Context, tx: Transaction, request: SubstituteReadings, gap: Spans
) -> Spans:
    series = visible_series(context, tx, pa.array([request.malo_id]))
    series = series[series.billed & are_tariffs(series.register_ranks)]
    if gap.keys[0] not in series.ids:
        return gap[:0]
    return hours_of_other_tariffs(_in_force(context, tx, series, request), series, gap)


def _form(
    context: Context, request: _Substitution, series: Series, in_force: Runs, slots: Slots
) -> Runs:
    references = references_among(in_force, series, context.config.quality.thresholds)
    return substitute(slots, references, request.method, request.prior_days)


def _room(context: Context) -> Room:
    limit = context.config.limits.max_delivery_intervals
    return Room(limit, f"{limit:,} intervals (max_delivery_intervals)")


def _grid(
    context: Context, tx: Transaction, request: SubstituteReadings, series: Series, near: Runs
) -> tuple[int, int]:
    """Where one series' slots are counted from, and their length."""
    start_us = to_us(request.gap_from)
    if request.interval_secs is not None:
        return start_us, request.interval_secs * 10**6
    if not len(near):
        always = series.windows(EARLIEST_US, LATEST_US)
        claims = read_claims(tx, context.warehouse, SeriesKind.BILLING, always)
        near = resolve(claims.runs, claims.parts)
    if not len(near):
        return start_us, DEFAULT_STEP_US
    firsts, steps_us = beginnings(near)
    return int(origins_us(firsts.starts_us, steps_us, start_us)[0]), int(steps_us[0])


def _store(
    context: Context, tx: Transaction, request: _Substitution, series: Series, new: Runs
) -> Receipt | None:
    """A part for each method, so that the audit trail names the one that really ran."""
    if not len(new):
        return None
    methods, places = np.unique(new.part_ids, return_inverse=True)
    delivery = Delivery(
        Readings.of(series, replace(new, part_ids=places)),
        Source.AUTO_SUBSTITUTE,
        [Part(reason=request.reason, method=SubstitutionMethod(method)) for method in methods],
        is_patch=True,
        validate_only=request.validate_only,
    )
    return write_delivery(context, tx, delivery)
