"""Settles claims that have one version and yet differ, and marks the winners with V12.

Such claims come from two deliveries whose senders stated the same version, or from two rows of
one delivery. Nothing says which is right, so the choice only has to be the same in any order of
arrival, and V12 keeps it from being billed.
"""

from dataclasses import replace

import numpy as np

from domain.arrays import Codes, Ints, Mask
from domain.compiled import kernel
from domain.runs import Runs
from domain.spans import overlaps
from domain.versions.ranking import (
    LOST_TIE,
    Parts,
    Trait,
    cut_apart,
    findings_with,
    run_qualities,
    stands,
    uppermost,
)
from domain.versions.repeats import repeating
from domain.vocabulary import WORST_BILLABLE, Finding, Quality

_MIXER = 0x5851F42D4C957F2D


def settle_ties(claims: Runs, parts: Parts) -> Runs:
    """The claims, with `LOST_TIE` on each loser and V12 on each winner that one contradicts."""
    disputed = _disputed(claims, parts).singles()
    if not len(disputed):
        return claims
    winners = uppermost(disputed, _preferences(disputed, parts))
    winners = winners[stands(winners)]
    losers = disputed[~np.isin(disputed.first_cells, winners.first_cells)]
    findings = findings_with(claims.cells.findings, losers, LOST_TIE)
    findings = findings_with(findings, winners[_in_doubt(winners, losers)], Finding.V12)
    claims = claims.with_findings(findings)
    return cut_apart(claims, claims.packed().cells.findings & LOST_TIE == LOST_TIE)


def contradicted(in_force: Runs) -> Runs:
    """The intervals that have V12."""
    if not np.bitwise_or.reduce(in_force.cells.findings) & np.uint16(Finding.V12):
        return in_force[:0]
    return in_force.where(in_force.packed().cells.findings & np.uint16(Finding.V12) != 0)


def digests_of(runs: Runs, part_count: int) -> Ints:
    """A digest of each part's times, values and qualities, for parts that are numbered from zero.

    It covers no series id, because those depend on the order of arrival.
    """
    cells = runs.cells
    return _digests(
        runs.part_ids,
        runs.starts_us,
        runs.steps_us,
        runs.counts,
        runs.first_cells,
        cells.values,
        cells.qualities,
        part_count,
    )


def _disputed(claims: Runs, parts: Parts) -> Runs:
    """The intervals that overlap a different one of their version, keyed by series and version."""
    is_versioned, is_weighed = parts.having(Trait.VERSIONED), parts.having(Trait.WEIGHED)
    versions_us, count = np.sort(parts.versions_us[is_versioned]), len(parts.ids)
    if stands(claims).all() and (versions_us[1:] != versions_us[:-1]).all():
        return claims[:0]
    # Parts with no stated version tie only with themselves, even if they arrived at one instant.
    groups = np.where(
        is_versioned, np.searchsorted(versions_us, parts.versions_us), count + np.arange(count)
    )
    keys = claims.series_ids * 2 * count + groups[parts.index_of(claims.part_ids)]
    tied = replace(claims, series_ids=keys).in_order()
    tied = tied[np.isin(tied.series_ids, tied.series_ids[tied.spans.overlapping()])]
    if len(tied) and not is_weighed.all():
        tied = tied.where(tied.touching(parts.select(tied, is_weighed).spans.union()))
    differing = tied.where(~repeating(tied, uppermost(tied, np.arange(len(tied)))))
    return tied.where(tied.touching(differing.spans.union())) if len(differing) else differing


def _preferences(singles: Runs, parts: Parts) -> Ints:
    """Rank single intervals by what they say. Arrival decides only between identical ones."""
    keys_by_rising_weight = (
        singles.part_ids,
        singles.starts_us,
        -singles.cells.values[singles.first_cells],
        parts.digests[parts.index_of(singles.part_ids)],
        -singles.steps_us,
        -run_qualities(singles).astype(np.int64),
        stands(singles),
    )
    return np.argsort(np.lexsort(keys_by_rising_weight))


def _in_doubt(winners: Runs, losers: Runs) -> Mask:
    """Mark the winners that overlap a loser which states another amount. All are single intervals.

    A provisional value contradicts nothing, nor does a row that was not real and that a later row
    of its own delivery overrides. Quarter-hours agree with an hour that is their sum.
    """
    qualities = run_qualities(losers)
    losers = losers[
        np.where(stands(losers), qualities != Quality.PRELIMINARY, qualities <= Quality.CORRECTED)
    ]
    rows, holders, shared = overlaps(losers.spans, winners.spans)
    comparable = (shared.ends_us - shared.starts_us == winners.steps_us[holders]) & (
        _billable(losers)[rows] == _billable(winners)[holders]
    )
    covered_us, totals = np.zeros((2, len(losers)), np.int64)
    np.add.at(covered_us, rows, winners.steps_us[holders] * comparable)
    np.add.at(totals, rows, winners.cells.values[winners.first_cells[holders]])
    agrees = (covered_us == losers.steps_us) & (totals == losers.cells.values[losers.first_cells])
    return np.bincount(holders[~agrees[rows]], minlength=len(winners)) > 0


def _billable(singles: Runs) -> Mask:
    return run_qualities(singles) <= WORST_BILLABLE


@kernel
def _digests(
    part_ids: Ints,
    starts_us: Ints,
    steps_us: Ints,
    counts: Ints,
    first_cells: Ints,
    values: Ints,
    qualities: Codes,
    part_count: int,
) -> Ints:
    """A sum over the intervals, so it does not depend on their order or how they are cut."""
    digests = np.zeros(part_count, np.int64)
    for run in range(len(counts)):
        first, total = np.uint64(first_cells[run]), 0
        time, step = starts_us[run] * _MIXER, steps_us[run] * _MIXER
        for cell in range(first, first + np.uint64(counts[run])):
            mixed = time + (values[cell] << 3) + np.int64(qualities[cell])
            total += (mixed ^ (mixed >> 29)) * mixed
            time += step
        digests[part_ids[run]] += total
    return digests
