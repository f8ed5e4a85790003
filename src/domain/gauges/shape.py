"""Finds the time whose amount is known from register states, but whose shape is not (V11).

That is so where states are missing from a load profile, and where a stale one stands in for them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from domain.arrays import Ints, Mask
from domain.calendar import HOUR_US, QUARTER_HOUR_US
from domain.gauges.steps import Steps
from domain.quantities import MILLION
from domain.runs import Cells
from domain.vocabulary import Finding, Quality

JITTER = 0.1
"""Two lengths that differ by no more than this share are the same cadence."""
LONGEST_CADENCE_US = HOUR_US * (1 + JITTER)
"""States that lie further apart than this are no load profile, and promise no shape."""
NEIGHBOURS = 8
"""The cadence on either side of an interval is that of so many others."""
LEAST_IN_CADENCE = 3
LEAST_EXCESS = 1.5

STEPS_BEFORE, STEPS_AFTER = 6, 2
"""So many steps around repeated states must advance, for the repeats to be stale."""
LEAST_CATCH_UP = 10
"""How many times the highest rate around it a rise must be, unless the load is steady."""
LEAST_MADE_UP = 0.9
"""The rise must hold this share of what the lowest rate around it gives for the whole time."""
LONG_STANDSTILL = 8
LEAST_LONG_CATCH_UP = 5 * MILLION
"""After so many repeats, a smaller rise than this is never a catch-up. A slow register thus needs
no look at the start of each standstill."""


def without_shape(cells: Cells, marked: Mask) -> Cells:
    """Make the marked cells CALCULATED at best, with the finding V11."""
    least = np.where(marked, Quality.CALCULATED, Quality.MEASURED).astype(np.uint8)
    findings = cells.findings | marked * np.uint16(Finding.V11)
    return Cells(cells.values, np.maximum(cells.qualities, least), findings)


def spanning_missing_states(steps: Steps, in_profile: Mask) -> Mask:
    """Mark the steps that are longer than the cadence on both sides.

    Only those `in_profile` take part, which a register's first step is not.
    """
    lengths_us, stretches = steps.lengths_us, np.where(in_profile, np.cumsum(~in_profile), -1)
    marked = np.zeros(len(steps), np.bool_)
    long = np.flatnonzero(in_profile & (lengths_us > LEAST_EXCESS * QUARTER_HOUR_US))
    if not len(long):
        return marked
    # This passes over hourly and daily states at little cost.
    shortest_us = np.minimum(*(_nearby_minimum(lengths_us, long, way) for way in (-1, 1)))
    is_longer = lengths_us[long] > LEAST_EXCESS * shortest_us
    long = long[is_longer & (shortest_us <= LONGEST_CADENCE_US)]
    sides = [_lengths_beside(stretches, lengths_us, long, way) for way in (-1, 1)]
    own_us, both = lengths_us[long], np.hstack(sides)
    exceeds, has_profile = np.ones(len(long), np.bool_), np.zeros(len(long), np.bool_)
    for side, other in (sides, sides[::-1]):
        known = np.count_nonzero(side, axis=1)
        cadences_us = np.sort(side)[np.arange(len(long)), -1 - known // 2]
        # At either end of the states, two equal intervals are a new cadence.
        starts_anew = _alike(other[:, :1], own_us) > 0
        exceeds &= np.where(known > 0, own_us > LEAST_EXCESS * cadences_us, ~starts_anew)
        is_regular = 4 * _alike(side, cadences_us) >= 3 * known
        is_regular &= _alike(both, cadences_us) >= LEAST_IN_CADENCE
        has_profile |= (known > 0) & is_regular & (cadences_us <= LONGEST_CADENCE_US)
    marked[long[exceeds & has_profile]] = True
    return marked


@dataclass(frozen=True)
class StaleStates:
    """A stale state is as good as missing: one interval reaches from the state that it repeats to
    the one that makes up for it. Every array has an entry for each step."""

    repeats: Mask
    """The steps that end in a stale state, and so give no interval."""
    catch_ups: Mask
    firsts: Ints
    """The step with which each step's interval begins."""

    @classmethod
    def of(cls, steps: Steps, sound: Mask) -> Self:
        """States are stale if a register that always advances repeats one, and then makes up for
        it in one step. Only `sound` steps take part."""
        rises = np.flatnonzero(steps.follows & np.roll(steps.repeats, 1) & (steps.rises > 0))
        counts = steps.repeats_beside(rises, -1)
        is_catch_up = _are_catch_ups(steps, sound, rises, counts + 1)
        rises, counts, places = rises[is_catch_up], counts[is_catch_up], np.arange(len(steps))
        firsts = places.copy()
        firsts[rises] -= counts
        return cls(steps.marked(firsts[rises], counts), firsts < places, firsts)


def _are_catch_ups(steps: Steps, sound: Mask, rises: Ints, counts: Ints) -> Mask:
    """`counts` has the number of each rise's steps, together with the repeats before it."""
    before = (rises - counts)[:, None] - np.arange(STEPS_BEFORE)
    wanted = np.hstack([before, rises[:, None] + 1 + np.arange(STEPS_AFTER)])
    around = np.clip(wanted, 0, len(steps) - 1)
    fits = (around == wanted) & sound[around] & (steps.chains[around] == steps.chains[rises, None])
    fits &= steps.lengths_us[around] <= LONGEST_CADENCE_US
    # A register that advances by its last digit alone repeats states in the ordinary way.
    last_digits = np.gcd(np.gcd.reduce(steps.closing[around], axis=1), MILLION)
    fits &= steps.rises[around] >= 2 * last_digits[:, None]
    lowest, highest = steps.rates[around].min(axis=1), steps.rates[around].max(axis=1)
    least = np.where(highest <= LEAST_EXCESS * lowest, LEAST_EXCESS, LEAST_CATCH_UP)
    is_steep = steps.rates[rises] > least * highest
    makes_up = steps.rates[rises] >= LEAST_MADE_UP * counts * lowest
    is_large = (counts <= LONG_STANDSTILL) | (steps.rises[rises] >= LEAST_LONG_CATCH_UP)
    return np.asarray(sound[rises] & fits.all(axis=1) & is_steep & makes_up & is_large)


def _nearby_minimum(lengths_us: Ints, places: Ints, way: int) -> Ints:
    shortest_us = lengths_us[places]
    for distance in range(1, NEIGHBOURS + 1):
        shortest_us = np.minimum(shortest_us, lengths_us.take(places + way * distance, mode="clip"))
    return shortest_us


def _lengths_beside(keys: Ints, lengths_us: Ints, places: Ints, way: int) -> Ints:
    """A row for each place: the lengths of the next intervals that way, or 0 where none is."""
    wanted = places[:, None] + way * np.arange(1, NEIGHBOURS + 1)
    found = np.clip(wanted, 0, len(keys) - 1)
    return np.where((found == wanted) & (keys[found] == keys[places, None]), lengths_us[found], 0)


def _alike(rows_us: Ints, lengths_us: Ints) -> Ints:
    """How many lengths in each row are the same cadence as that row's own."""
    own_us = lengths_us[:, None]
    return np.asarray((np.abs(rows_us - own_us) <= JITTER * own_us).sum(axis=1))
