"""Which value is in force. Reads, receipts and the archiver all ask this one function."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from domain.arrays import Ints, Mask
from domain.runs import Runs
from domain.spans import skyline

NEVER_US = np.iinfo(np.int64).max

OVERRIDDEN = 1 << 15
"""Stored among the findings of a run that a later row of its own part overlaps.

Such a claim can never be in force, yet it still hides older ones. A part is visible whole or not
at all, so this one bit replaces the order of its rows. A gauge's derivation takes one of its
intervals back by stating it again with this bit.
"""

REACH = 4
"""How many steps of overlap can lie between a claim and another that decides its fate.

The longest chain: a claim hides a billable one, which frees a substitute, which hides an older
substitute, which frees a faulty claim.
"""


@dataclass(frozen=True)
class Parts:
    """The parts that claims belong to, sorted by id. On any one series, ids rise with arrival."""

    ids: Ints
    versions_us: Ints
    recorded_us: Ints
    withdrawn_us: Ints
    """`NEVER_US` for a part that stands."""
    substitutes: Mask
    """The server's own substitutes, which lie beneath everything delivered."""

    def __add__(self, later: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.append(getattr(self, n), getattr(later, n)) for n in names))

    def index_of(self, part_ids: Ints) -> Ints:
        return np.searchsorted(self.ids, part_ids)

    def counted_at(self, as_of_us: int) -> Mask:
        return (self.recorded_us <= as_of_us) & (as_of_us < self.withdrawn_us)


def resolve(claims: Runs, parts: Parts, as_of_us: int = NEVER_US - 1) -> Runs:
    """The claims that were in force at `as_of_us`, in order and disjoint."""
    counted = parts.counted_at(as_of_us)
    if not counted.all():
        claims = claims[counted[parts.index_of(claims.part_ids)]]
    claims = claims.in_order()
    if not claims.spans.overlapping().any():
        return claims
    substituted = parts.substitutes[parts.index_of(claims.part_ids)]
    if not substituted.any():
        return _uppermost_by_version(claims, parts)
    delivered = _uppermost_by_version(claims[~substituted], parts)
    return _fill_with_substitutes(delivered, claims[substituted])


def uppermost(claims: Runs, ranks: Ints) -> Runs:
    """The intervals that no run of a higher rank overlaps at all, in order."""
    owners, stretches = skyline(claims.spans, ranks)
    starts_us, steps_us = claims.starts_us[owners], claims.steps_us[owners]
    skips = -((starts_us - stretches.starts_us) // steps_us)
    stops = (stretches.ends_us - starts_us) // steps_us
    return claims.pieces(owners, skips, stops - skips)


def _uppermost_by_version(claims: Runs, parts: Parts) -> Runs:
    part_ranks = np.argsort(np.argsort(parts.versions_us, kind="stable"))
    ranks = 2 * part_ranks[parts.index_of(claims.part_ids)] + _stands(claims)
    survivors = uppermost(claims, ranks)
    return survivors[_stands(survivors)]


def _fill_with_substitutes(delivered: Runs, substitutes: Runs) -> Runs:
    needed = substitutes.where(~substitutes.touching(delivered.billable().spans))
    newest = uppermost(needed, needed.part_ids)
    return Runs.concat([delivered.where(~delivered.touching(newest.spans)), newest]).in_order()


def _stands(claims: Runs) -> Mask:
    return claims.cells.findings[claims.first_cells] < OVERRIDDEN
