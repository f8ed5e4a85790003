"""What a delivery does to the values in force: the counts of its receipt."""

from dataclasses import dataclass

import numpy as np

from domain.arrays import Codes, Ints
from domain.compiled import kernel
from domain.runs import Runs
from domain.spans import overlaps


@dataclass(frozen=True)
class Effects:
    inserted: int
    """In force now, where nothing was."""
    superseded: int
    """In force now, in place of something else."""
    unchanged: int
    """In force now, in place of the same interval, value and quality."""
    shadowed: int
    """Stored, but outranked."""


def effects_of(new: Runs, before: Runs, after: Runs) -> Effects:
    """`before` and `after` are in force without and with `new`, whose parts are the latest."""
    if not len(new):
        return Effects(0, 0, 0, 0)
    in_force = after[after.part_ids >= new.part_ids.min()]
    replacing = int(np.count_nonzero(in_force.touching(before.spans))) if len(before) else 0
    unchanged = _count_unchanged(in_force, before) if replacing else 0
    return Effects(
        inserted=in_force.interval_count - replacing,
        superseded=replacing - unchanged,
        unchanged=unchanged,
        shadowed=new.interval_count - in_force.interval_count,
    )


def _count_unchanged(new: Runs, before: Runs) -> int:
    left, right, shared = overlaps(new.spans, before.spans)
    ours, theirs = new[left], before[right]
    steps_us = ours.steps_us
    aligned = (steps_us == theirs.steps_us) & ((ours.starts_us - theirs.starts_us) % steps_us == 0)
    return _count_equal(
        new.cells.values,
        new.cells.qualities,
        ours.first_cells + (shared.starts_us - ours.starts_us) // steps_us,
        before.cells.values,
        before.cells.qualities,
        theirs.first_cells + (shared.starts_us - theirs.starts_us) // steps_us,
        (shared.ends_us - shared.starts_us) // steps_us * aligned,
    )


@kernel
def _count_equal(
    our_values: Ints,
    our_qualities: Codes,
    our_firsts: Ints,
    their_values: Ints,
    their_qualities: Codes,
    their_firsts: Ints,
    counts: Ints,
) -> int:
    equal = 0
    for pair in range(len(counts)):
        for position in range(counts[pair]):
            ours, theirs = our_firsts[pair] + position, their_firsts[pair] + position
            equal += (our_values[ours] == their_values[theirs]) & (
                our_qualities[ours] == their_qualities[theirs]
            )
    return int(equal)
