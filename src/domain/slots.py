"""Which intervals of a series are missing."""

from dataclasses import dataclass

import numpy as np

from domain.arrays import Ints, Mask, changes, unroll
from domain.cadence import cadences_us, nominal_us
from domain.calendar import DAY_US, GAS_DAY_HOUR, HOUR_US, from_local_us, to_local_us
from domain.errors import LimitExceeded
from domain.runs import Runs
from domain.spans import Spans, uncovered


@dataclass(frozen=True)
class Slots:
    """Missing intervals, in order."""

    spans: Spans
    gap_starts_us: Ints
    """Where the gap that each lies in begins, within the range that is being filled."""


@dataclass(frozen=True, order=True)
class Room:
    """How many more intervals may be filled, and the limit in words."""

    intervals: int
    limit: str


def beginnings(in_force: Runs) -> tuple[Runs, Ints]:
    """Each series' first run, and its cadence."""
    firsts = changes(in_force.series_ids)
    return in_force[firsts], cadences_us(in_force)[firsts]


def origins_us(firsts_us: Ints, steps_us: Ints, from_us: int) -> Ints:
    """Each series' grid, continued backwards from its first value until it reaches `from_us`."""
    local = are_berlin_days(firsts_us, steps_us)
    steps_back: Ints = np.maximum((firsts_us - from_us) // steps_us + 2, 0)
    return _instants_us(clock_us(firsts_us, local) - steps_back * steps_us, local)


def find_slots(ranges: Spans, steps_us: Ints, covered: Spans, from_us: int, room: Room) -> Slots:
    """The whole slots from `from_us` on that fit into what is not covered of each series' range.

    Slots follow on from what precedes their gap, so they stay on the series' own grid. Intervals
    longer than a day have no grid, so there each gap is one slot.
    """
    owners, gaps = uncovered(ranges, covered)
    due = gaps.ends_us > from_us
    gaps, steps_us = gaps[due], steps_us[owners[due]]
    gap_starts_us = np.maximum(gaps.starts_us, from_us)
    whole, local = steps_us > DAY_US, are_berlin_days(gaps.starts_us, steps_us)
    firsts_us, earliest_us, ends_us = (
        clock_us(instants_us, local)
        for instants_us in (gaps.starts_us, gap_starts_us, gaps.ends_us)
    )
    steps_us = np.where(whole, ends_us - earliest_us, steps_us)
    firsts_us = earliest_us + ~whole * ((firsts_us - earliest_us) % steps_us)
    counts = np.maximum((ends_us - firsts_us) // steps_us, 0)
    if counts.sum() > room.intervals:
        raise LimitExceeded(f"one call fills at most {room.limit}; narrow the range")
    gap, nth = unroll(counts)
    starts_us = firsts_us[gap] + nth * steps_us[gap]
    bounds_us = (_instants_us(us, local[gap]) for us in (starts_us, starts_us + steps_us[gap]))
    return Slots(Spans(gaps.keys[gap], *bounds_us), gap_starts_us[gap])


def are_berlin_days(starts_us: Ints, steps_us: Ints) -> Mask:
    """Days that begin at midnight or with the Gastag follow the clock. Others have 24 hours."""
    hours = (0, GAS_DAY_HOUR * HOUR_US)
    on_the_hour = np.isin(to_local_us(starts_us) % DAY_US, hours)
    return np.asarray(on_the_hour & (nominal_us(steps_us) == DAY_US))


def clock_us(instants_us: Ints, local: Mask) -> Ints:
    return np.where(local, to_local_us(instants_us), instants_us)


def _instants_us(shown_us: Ints, local: Mask) -> Ints:
    return np.where(local, from_local_us(shown_us), shown_us)
