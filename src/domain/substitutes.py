"""Ersatzwerte: the values that stand in for missing intervals."""

from collections.abc import Mapping

import numpy as np

from domain.arrays import Bits, Ints, Mask
from domain.cadence import nominal_us
from domain.calendar import DAY_US, HOUR_US, to_local_us
from domain.quantities import MILLION, blend, scale
from domain.runs import Cells, Runs
from domain.series import Series
from domain.slots import Slots, are_berlin_days, clock_us
from domain.spans import Spans
from domain.validation.thresholds import Thresholds, per_series
from domain.vocabulary import DOUBTS, Finding, Quality, Sparte, SubstitutionMethod

WEEK_US = 7 * DAY_US

_V04 = np.uint16(Finding.V04)


def references_among(
    in_force: Runs, series: Series, thresholds: Mapping[Sparte, Thresholds]
) -> Runs:
    """The billable values, but for those that cannot be true: an error code must fill no gap."""
    runs = in_force.billable().packed()
    doubted = np.flatnonzero(runs.cells.findings & np.uint16(DOUBTS))
    holders = runs[np.searchsorted(runs.offsets, doubted, side="right") - 1]
    powers_kw = runs.cells.values[doubted] / MILLION * (HOUR_US / holders.steps_us)
    spartes = series.spartes[series.index_of(holders.series_ids)]
    possible = np.ones(runs.interval_count, np.bool_)
    possible[doubted] = (powers_kw >= 0) & (
        powers_kw <= per_series(thresholds, spartes, "spike_ceiling_kw")
    )
    return runs.where(possible)


def substitute(slots: Slots, references: Runs, method: SubstitutionMethod, prior_days: int) -> Runs:
    """A run for each slot, whose part id is the method that really formed its value.

    A substitute inherits V04 from the values that it is formed from, so no doubt gets lost.
    """
    spans, count = slots.spans, len(slots.spans)
    values, findings = np.zeros(count, np.int64), np.zeros(count, np.uint16)
    methods = np.full(count, SubstitutionMethod.ZERO_FILL)

    def apply(applied: SubstitutionMethod, where: Mask, formed: Ints, inherited: Bits) -> None:
        values[where], findings[where], methods[where] = formed, inherited & _V04, applied

    if method != SubstitutionMethod.ZERO_FILL and len(references):
        opened, openings = _neighbours(references, spans, before=True)
        carried = _at_length_of(spans[opened], openings[opened])
        apply(
            SubstitutionMethod.LAST_VALUE_CARRY_FORWARD,
            opened,
            carried,
            _findings(openings[opened]),
        )
        if method == SubstitutionMethod.LINEAR_INTERPOLATION:
            closed, closings = _neighbours(references, spans, before=False)
            both = opened & closed
            line = _interpolated(spans[both], openings[both], closings[both])
            apply(method, both, line, _findings(openings[both]) | _findings(closings[both]))
        elif method == SubstitutionMethod.PRIOR_PERIOD_AVERAGE:
            apply(method, *_prior_means(slots, references, prior_days))
    qualities = np.full(count, Quality.SUBSTITUTED, np.uint8)
    return Runs.of_singles(spans, methods, Cells(values, qualities, findings))


def _findings(singles: Runs) -> Bits:
    return singles.cells.findings[singles.first_cells]


def _neighbours(references: Runs, spans: Spans, *, before: bool) -> tuple[Mask, Runs]:
    """Mark the spans that have an interval on that side. The others get an arbitrary one."""
    places = references.spans.starting_from(spans.keys, spans.starts_us) - before
    runs = np.clip(places, 0, len(references) - 1)
    found = (runs == places) & (references.series_ids[runs] == spans.keys)
    skips = (references.counts[runs] - 1) * before
    return found, references.pieces(runs, skips, np.ones(len(runs), np.int64))


def _at_length_of(spans: Spans, singles: Runs) -> Ints:
    """What each interval would hold at the same power, were it as long as its span.

    A day is a day, though, whatever the clock does in it.
    """
    values, lengths_us = singles.cells.values[singles.first_cells], spans.ends_us - spans.starts_us
    days = (nominal_us(lengths_us) == DAY_US) & (nominal_us(singles.steps_us) == DAY_US)
    differ = (lengths_us != singles.steps_us) & ~days
    values[differ] = scale(values[differ], lengths_us[differ], singles.steps_us[differ])
    return values


def _interpolated(spans: Spans, openings: Runs, closings: Runs) -> Ints:
    """Each anchor weighs as much as the other's middle is far from the slot's."""
    local = are_berlin_days(spans.starts_us, spans.ends_us - spans.starts_us)
    opening, slot, closing = (
        clock_us(some.starts_us, local) + clock_us(some.ends_us, local)
        for some in (openings.spans, spans, closings.spans)
    )
    return blend(
        _at_length_of(spans, openings),
        closing - slot,
        _at_length_of(spans, closings),
        slot - opening,
    )


def _prior_means(slots: Slots, references: Runs, prior_days: int) -> tuple[Mask, Ints, Bits]:
    spans = slots.spans
    local_us, gap_local_us = to_local_us(spans.starts_us), to_local_us(slots.gap_starts_us)
    latest_us = local_us - (np.maximum(local_us - gap_local_us, 0) // WEEK_US + 1) * WEEK_US
    totals, counts = np.zeros(len(spans), np.int64), np.zeros(len(spans), np.int64)
    findings = np.zeros(len(spans), np.uint16)
    for week in range(-(-prior_days // 7)):
        then_us = latest_us - week * WEEK_US
        recent = then_us >= np.minimum(gap_local_us, local_us) - prior_days * DAY_US
        # In autumn a clock time can have been two instants, and in spring none.
        for offset_us in (HOUR_US, 2 * HOUR_US):
            asked = np.flatnonzero(recent & (to_local_us(then_us - offset_us) == then_us))
            found, cells = _starting_at(references, spans[asked], then_us[asked] - offset_us)
            totals[asked[found]] += cells.values
            findings[asked[found]] |= cells.findings
            counts[asked[found]] += 1
    known = counts > 0
    return known, scale(totals[known], np.ones_like(counts[known]), counts[known]), findings[known]


def _starting_at(references: Runs, like: Spans, instants_us: Ints) -> tuple[Mask, Cells]:
    """Mark the spans whose series has an interval as long as they are at the instant; its cell."""
    runs = references[references.spans.starting_from(like.keys, instants_us + 1) - 1]
    skips, rests_us = np.divmod(instants_us - runs.starts_us, runs.steps_us)
    found = (runs.series_ids == like.keys) & (rests_us == 0) & (skips >= 0) & (skips < runs.counts)
    found &= nominal_us(runs.steps_us) == nominal_us(like.ends_us - like.starts_us)
    return found, references.cells[(runs.first_cells + skips)[found]]
