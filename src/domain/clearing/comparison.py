"""The substitution method COMPARISON: a gap takes the values of like days around it."""

import numpy as np

from domain.arrays import Ints, Mask, bounds_of, changes, unroll
from domain.calendar import DAY_US, HOUR_US, QUARTER_HOUR_US, to_local_us
from domain.clearing.estimates import Estimate, Meters
from domain.day_types import day_types
from domain.runs import Runs
from domain.spans import Spans, crossings
from domain.vocabulary import Sparte

NEAR_DAYS = 14
FAR_DAYS_BEFORE, FAR_DAYS_AFTER = 385, 91


def need_far_references(references: Runs, gaps: Spans, meters: Meters) -> Mask:
    """Mark the gaps that have no references near them."""
    reach_us = NEAR_DAYS * DAY_US
    near = Spans(gaps.keys, gaps.starts_us - reach_us, gaps.ends_us + reach_us)
    return np.bincount(crossings(near, references.spans)[0], minlength=len(gaps)) == 0


def compare(references: Runs, slots: Runs, meters: Meters) -> Estimate:
    """Estimate each slot from the same clock time on the meter's nearest like days."""
    values = np.zeros(slots.interval_count)
    has_basis = np.ones(slots.interval_count, np.bool_)
    pairs: set[tuple[int, int]] = set()
    bounds = bounds_of(changes(slots.part_ids))
    for gap in range(len(bounds) - 1):
        own = slots[bounds[gap] : bounds[gap + 1]]
        meter = own.series_ids[0]
        known = references[references.series_ids == meter].packed()
        shift_us = 6 * HOUR_US * int(meters.spartes[meter] == Sparte.GAS)
        sources, known_days, known_times, known_sizes = _quarter_hours(known, shift_us)
        powers = known.cells.values[sources] / known_sizes
        types = day_types(known_days, np.full(len(known_days), meters.calendars[meter]))
        targets, days, times, _ = _quarter_hours(own, shift_us)
        targets += slots.offsets[bounds[gap]]
        wanted = day_types(days, np.full(len(days), meters.calendars[meter]))
        for target, day, time, kind in zip(targets, days, times, wanted, strict=True):
            found = np.flatnonzero(known_times == time)
            if not len(found):
                has_basis[target] = False
                continue
            best = found[np.argmin(abs(known_days[found] - day) + 999 * (types[found] != kind))]
            values[target] += powers[best]
            pairs.add((gap, int(known_days[best])))
    gaps, days = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
    rounded = np.rint(values * has_basis).astype(np.int64)
    return Estimate(rounded, has_basis, gaps, days, np.ones(len(bounds) - 1))


def _quarter_hours(runs: Runs, shift_us: int) -> tuple[Ints, Ints, Ints, Ints]:
    starts_us, ends_us = runs.interval_bounds_us()
    sizes = -((starts_us - ends_us) // QUARTER_HOUR_US)
    owners, nth = unroll(sizes)
    local_us = to_local_us(starts_us[owners] + nth * QUARTER_HOUR_US) - shift_us
    return owners, local_us // DAY_US, local_us % DAY_US // QUARTER_HOUR_US, sizes[owners]
