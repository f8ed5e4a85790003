"""Sums up metered energy period by period. Nearly every settlement figure is read off this."""

from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from math import floor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Bits, Codes, Ints, Mask
from domain.calendar import HOUR_US
from domain.compiled import kernel
from domain.energy.sharing import REMAINDER, SPREAD, apportion, flatten
from domain.export import INSTANT, QUALITY_WORDS
from domain.quantities import to_decimals
from domain.runs import Runs
from domain.spans import Spans, overlaps
from domain.vocabulary import DOUBTS

TOTAL = pa.decimal128(30, 6)
"""Wide enough for any sum of values, and leaving room to add and subtract sums."""
PERCENT = pa.decimal128(5, 2)

_LOW_BITS = 2**32 - 1


@dataclass(frozen=True)
class Totals:
    """One entry for each period in every array."""

    sums: pa.Array
    has_values: Mask
    qualities: Codes
    """The worst."""
    findings: Bits
    """Their union."""

    @property
    def quality_words(self) -> pa.Array:
        return QUALITY_WORDS.take(pa.array(self.qualities, mask=~self.has_values))

    @property
    def doubted(self) -> Mask:
        """Holding a V03 or V04 value that nobody has corrected or accepted."""
        return (self.findings & np.uint16(DOUBTS)).astype(np.bool_)


@dataclass(frozen=True)
class Shape:
    """One entry for each period in every array."""

    interval_counts: Ints
    """Of the intervals that start in the period."""
    short_us: Ints
    """The time that has intervals of an hour or less."""
    peaks_kw: pa.Array
    """The highest power of those intervals; null if there is none."""
    peak_starts: pa.Array
    """The start of the first interval that reaches it."""


def totals_of(runs: Runs, periods: Spans) -> Totals:
    """The periods are disjoint, and keyed like the runs."""
    return totals_by_key(apportion(runs, periods), len(periods))


def totals_by_key(runs: Runs, key_count: int) -> Totals:
    cells = runs.cells
    words, qualities, findings = _totals(
        cells.values,
        cells.qualities,
        cells.findings,
        runs.first_cells,
        runs.counts,
        runs.series_ids,
        key_count,
    )
    sums = pa.Array.from_buffers(TOTAL, key_count, [None, pa.py_buffer(words)])
    return Totals(sums, np.bincount(runs.series_ids, minlength=key_count) > 0, qualities, findings)


def shape_of(runs: Runs, periods: Spans) -> Shape:
    """Runs that overlap are added first, so that a peak is the whole location's."""
    flat = flatten(runs)
    flat = flat[flat.cells.findings[flat.first_cells] & REMAINDER == 0]
    holders, places, shared = overlaps(flat.spans, periods)
    flat = flat[holders]
    firsts, leads_us = np.divmod(shared.starts_us - flat.starts_us, flat.steps_us)
    stops = -((flat.starts_us - shared.ends_us) // flat.steps_us)
    counts, short_us = np.zeros((2, len(periods)), np.int64)
    np.add.at(counts, places, stops - firsts - (leads_us > 0))
    short = np.flatnonzero(flat.steps_us <= HOUR_US)
    np.add.at(short_us, places[short], (shared.ends_us - shared.starts_us)[short])
    touched = flat.pieces(short, firsts[short], (stops - firsts)[short])
    peaks = peaks_by_key(replace(touched, series_ids=places[short]), len(periods))
    found = np.bincount(peaks.series_ids, minlength=len(periods)) > 0
    powers = powers_kw(peaks.cells.values[peaks.first_cells], peaks.steps_us)
    spread_out = pa.array(np.cumsum(found) - 1, mask=~found)
    starts = pa.array(peaks.starts_us, INSTANT)
    return Shape(counts, short_us, powers.take(spread_out), starts.take(spread_out))


def peaks_by_key(runs: Runs, key_count: int) -> Runs:
    """Of each key's intervals, the first with the highest power, if any shows one."""
    values, findings = runs.cells.values, runs.cells.findings
    best, nth = _peaks(
        values, findings, runs.first_cells, runs.counts, runs.steps_us, runs.series_ids, key_count
    )
    found = best >= 0
    return runs.pieces(best[found], nth[found], np.ones(found.sum(), np.int64))


def time_within(spans: Spans, periods: Spans) -> Ints:
    """How long the disjoint spans last within each of the disjoint periods."""
    _, places, shared = overlaps(spans, periods)
    lengths_us = np.zeros(len(periods), np.int64)
    np.add.at(lengths_us, places, shared.ends_us - shared.starts_us)
    return lengths_us


def percentages(parts_us: Ints, wholes_us: Ints) -> pa.Array:
    """Rounded down to two places, so that only the whole is 100."""
    # Two steps keep the products within 64 bits for a century of microseconds.
    percent, rest = np.divmod(parts_us * 100, wholes_us)
    return to_decimals((percent * 100 + rest * 100 // wholes_us) * 10_000).cast(PERCENT)


def difference(minuends: pa.Array, subtrahends: pa.Array) -> pa.Array:
    return pc.subtract(minuends, subtrahends).cast(TOTAL)


def to_places(number: Fraction, places: int = 6) -> Decimal:
    """Rounded half away from zero. Built from text, which no context's precision cuts."""
    units = floor(abs(number) * 10**places + Fraction(1, 2))
    return Decimal(f"{units if number > 0 else -units}E-{places}")


def powers_kw(millionths: Ints, steps_us: Ints) -> pa.Array:
    """Wider than a value, which can be near its own limit and last less than an hour."""
    whole = pa.decimal256(19, 0)
    hourly = pc.multiply(to_decimals(millionths), pa.scalar(HOUR_US, whole))
    powers = pc.divide(hourly, pa.array(steps_us).cast(whole))
    return pc.round(powers, 6, "half_towards_infinity").cast(TOTAL)


@kernel
def _totals(
    values: Ints,
    qualities: Codes,
    findings: Bits,
    first_cells: Ints,
    counts: Ints,
    keys: Ints,
    key_count: int,
) -> tuple[Ints, Codes, Bits]:
    """The sums are 128-bit words, low then high. Summing halves apart rules out an overflow."""
    lows, highs = np.zeros(key_count, np.int64), np.zeros(key_count, np.int64)
    worst, found = np.zeros(key_count, np.uint8), np.zeros(key_count, np.uint16)
    for run in range(len(keys)):
        key, first = keys[run], np.uint64(first_cells[run])
        low, high, quality, bits = lows[key], highs[key], worst[key], found[key]
        for at in range(first, first + np.uint64(counts[run])):
            low += values[at] & _LOW_BITS
            high += values[at] >> 32
            quality = max(quality, qualities[at])
            bits = np.uint16(bits | findings[at])
        lows[key], highs[key] = low & _LOW_BITS, high + (low >> 32)
        worst[key], found[key] = quality, bits
    words = np.empty(2 * key_count, np.int64)
    words[::2], words[1::2] = (highs << 32) | lows, highs >> 32
    return words, worst, found


@kernel
def _peaks(
    values: Ints,
    findings: Bits,
    first_cells: Ints,
    counts: Ints,
    steps_us: Ints,
    keys: Ints,
    key_count: int,
) -> tuple[Ints, Ints]:
    """For each key, the run with the highest power and the place in it. Floats only compare."""
    best_runs, best_places = np.full(key_count, -1), np.zeros(key_count, np.int64)
    best_powers, lowest = np.full(key_count, -np.inf), np.iinfo(np.int64).min
    for run in range(len(keys)):
        first, highest = np.uint64(first_cells[run]), lowest
        for at in range(first, first + np.uint64(counts[run])):
            highest = max(highest, lowest if findings[at] & SPREAD else values[at])
        if highest > lowest and highest / steps_us[run] > best_powers[keys[run]]:
            place = 0
            while (
                values[first_cells[run] + place] != highest
                or findings[first_cells[run] + place] & SPREAD
            ):
                place += 1
            best_runs[keys[run]], best_places[keys[run]] = run, place
            best_powers[keys[run]] = highest / steps_us[run]
    return best_runs, best_places
