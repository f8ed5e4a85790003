"""Slots and substitutes, against a reference that walks the calendar with `datetime`."""

from datetime import UTC, datetime, timedelta
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from domain.calendar import BERLIN, from_us, to_us
from domain.errors import LimitExceeded
from domain.slots import Room, find_slots, origins_us
from domain.substitutes import substitute
from domain.vocabulary import Quality
from domain.vocabulary import SubstitutionMethod as Method
from tests.domain.plain import (
    DAY,
    HOUR,
    MIDNIGHT,
    QUARTER,
    Interval,
    at,
    intervals_of,
    ints,
    millionths,
    profile,
    rounded,
    runs_of,
    spans_of,
    trials,
    triples_of,
)

ROOM = Room(10**6, "a million")


def filled(known, opening, step, start, stop, method, prior_days=7):
    """`known` are in order. Every series has the same range and cadence."""
    keys = sorted({row.series for row in known})
    ranges, references = spans_of([(key, opening, stop) for key in keys]), runs_of(known)
    slots = find_slots(ranges, ints([step] * len(keys)), references.spans.union(), start, ROOM)
    return intervals_of(substitute(slots, references, method, prior_days))


def berlin_clock(instant_us):
    return from_us(instant_us).astimezone(BERLIN).replace(tzinfo=None)


def plain_substitutes(key, grid, values, first, stop, method, prior_days):
    """`values` has one entry for each interval of the grid, None where it is missing."""
    known = [n for n, value in enumerate(values) if value is not None]
    for n in range(first, stop):
        if values[n] is not None:
            continue
        before = max((k for k in known if k < n), default=None)
        after = min((k for k in known if k > n), default=None)
        gap_start = berlin_clock(grid[first if before is None else max(before + 1, first)])
        clock = berlin_clock(grid[n])
        peers = [
            values[k]
            for k in known
            for then in [berlin_clock(grid[k])]
            if (then.weekday(), then.time()) == (clock.weekday(), clock.time())
            and then < clock
            and min(gap_start, clock) - timedelta(prior_days) <= then < gap_start
        ]
        if method == Method.PRIOR_PERIOD_AVERAGE and peers:
            value, used = Fraction(sum(peers), len(peers)), method
        elif method == Method.LINEAR_INTERPOLATION and None not in (before, after):
            share = Fraction(n - before, after - before)
            value, used = values[before] + (values[after] - values[before]) * share, method
        elif method != Method.ZERO_FILL and before is not None:
            value, used = values[before], Method.LAST_VALUE_CARRY_FORWARD
        else:
            value, used = 0, Method.ZERO_FILL
        yield Interval(key, grid[n], grid[n + 1], rounded(value), Quality.SUBSTITUTED, 0, used)


def some_grid(rng):
    """Four weeks around a clock change, and their cadence."""
    first_day = rng.choice([datetime(2026, 3, 15, tzinfo=UTC), datetime(2026, 10, 11, tzinfo=UTC)])
    cadence = rng.choice(["hours", "hours", "days", "Gastage", "days in UTC"])
    if cadence == "hours":
        return [to_us(first_day) + n * HOUR for n in range(28 * 24)], HOUR
    if cadence != "days in UTC":
        first_day = first_day.replace(hour=6 * (cadence == "Gastage"), tzinfo=BERLIN)
    return [to_us(first_day + timedelta(n)) for n in range(28)], DAY


def some_values(rng, count):
    values = [rng.randrange(10**7) for _ in range(count)]
    for _ in range(rng.randint(1, 4)):
        # Many gaps lie at the clock change, or a week after it.
        first = rng.choice([rng.randrange(count), count // 2 - 1, count * 3 // 4 - 1])
        length = rng.choice([1, 2, 5, count // 3])
        values[first : first + length] = [None] * len(values[first : first + length])
    values[rng.randrange(count)] = 1
    return values


@pytest.mark.parametrize("method", Method)
def test_substitutes_agree_with_the_plain_reference(method):
    for rng in trials(30):
        grid, step = some_grid(rng)
        count, prior_days = len(grid) - 1, rng.choice([1, 7, 7, 8, 14, 21])
        first, stop = rng.randrange(count // 2), rng.randint(count * 4 // 5, count)
        many = [some_values(rng, count) for _ in range(2)]
        known = [
            Interval(key, *bounds, value)
            for key, values in enumerate(many)
            for bounds, value in zip(pairwise(grid), values, strict=True)
            if value is not None
        ]
        [opening] = origins_us(ints([known[0].start]), ints([step]), grid[first])
        off_grid = rng.choice([0, QUARTER])

        found = filled(known, opening, step, grid[first], grid[stop] + off_grid, method, prior_days)

        assert found == [
            row
            for key, values in enumerate(many)
            for row in plain_substitutes(key, grid, values, first, stop, method, prior_days)
        ]


def test_the_worked_examples():
    line = profile([10, None, None, None, 18])
    found = filled(line, MIDNIGHT, QUARTER, MIDNIGHT, line[-1].end, Method.LINEAR_INTERPOLATION)
    assert [row.value for row in found] == list(map(millionths, (12, 14, 16)))

    week_before, start = profile(range(8), start=at("2026-10-21 06:00")), at("2026-10-28 07:15")
    [found] = filled(
        week_before, start, QUARTER, start, start + QUARTER, Method.PRIOR_PERIOD_AVERAGE
    )
    assert found.value == millionths(1)


@pytest.mark.parametrize(
    ("covered", "step", "start", "expected"),
    [
        ([], 4, 0, [(0, 4), (4, 8)]),
        ([], 4, 1, [(4, 8)]),
        ([(0, 1)], 4, 0, [(1, 5), (5, 9)]),
        ([(3, 5)], 4, 0, [(5, 9)]),
        ([(0, 10)], 1, 0, []),
        ([(3, 5)], 30 * 96, 1, [(1, 3), (5, 10)]),
    ],
)
def test_slots_are_whole_and_follow_on_from_what_precedes_them(covered, step, start, expected):
    def spans(pairs):
        return spans_of([(0, *(MIDNIGHT + n * QUARTER for n in pair)) for pair in pairs])

    steps, start = ints([step * QUARTER]), MIDNIGHT + start * QUARTER
    slots = find_slots(spans([(0, 10)]), steps, spans(covered), start, ROOM)

    assert triples_of(slots.spans) == triples_of(spans(expected))


def test_too_many_slots_are_refused_before_they_are_made():
    ages = spans_of([(0, at("1980-01-01 00:00"), at("2100-01-01 00:00"))])

    with pytest.raises(LimitExceeded, match="at most a million"):
        find_slots(ages, np.array([1]), ages[:0], 0, ROOM)
