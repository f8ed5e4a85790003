"""Tells a register that rolled over from one that was misread, reset or swapped unannounced."""

from dataclasses import dataclass

import numpy as np

from domain.arrays import Floats, Ints, Mask, unroll
from domain.calendar import HOUR_US
from domain.quantities import MILLION

ALWAYS_PLAUSIBLE = 1000
"""So many of a register's units may pass over its end, unless that is a tenth of its width."""
FASTEST_TURN_HOURS = 1500
MOST_RATE_RISE = 3
MOST_FALSE_STATES = 8
"""So many false states in a row are recognised."""
LEAST_JUMP = 0.9
"""The share of a fall that one rise must match. A reset register climbs back step by step."""
LEAST_SPIKE = 10
"""How many times the true advance a rise must be, for one later state alone to disprove it."""


@dataclass(frozen=True)
class Falls:
    """A mask over the slots for each verdict. The first that holds counts."""

    falls: Mask
    dips: Mask
    """From the false low states after a fall up to the rise that only makes up for it."""
    spikes: Mask
    """From a rise to false high states up to the fall that takes it back."""
    rollovers: Mask


def judge_falls(
    opening: Ints, closing: Ints, falling: Mask, comparable: Mask, widths: Floats, lengths_us: Ints
) -> Falls:
    """For successive slots: their states and width in millionths, with 0 for an unknown width.

    A slot is `comparable` if its two states are of one meter and in one unit. A register's first
    slot never is.
    """
    # The states on either side of a replacement differ, so nothing is compared across one.
    follows = comparable & np.roll(comparable, 1) & (opening == np.roll(closing, 1))
    states = _States(opening, closing, follows)
    candidates = np.flatnonzero(falling & comparable)
    into_dips, dips = states.dips_after(candidates)
    out_of_spikes, spikes = states.spikes_before(candidates)
    rollovers = falling & comparable & states.could_roll_over(widths, lengths_us / HOUR_US)
    rollovers[into_dips] = rollovers[out_of_spikes] = False
    return Falls(falling & ~rollovers, dips, spikes, rollovers)


@dataclass(frozen=True)
class _States:
    opening: Ints
    closing: Ints
    follows: Mask
    """Whether a slot goes on from the one before it."""

    def could_roll_over(self, widths: Floats, hours: Floats) -> Mask:
        rises = (self.closing - self.opening).astype(np.float64)
        wrapped = rises + widths
        usual = np.maximum(
            widths * np.maximum(0.01, hours / FASTEST_TURN_HOURS), ALWAYS_PLAUSIBLE * MILLION
        )
        in_step = wrapped * np.roll(hours, 1) <= MOST_RATE_RISE * np.roll(rises, 1) * hours
        plausible = wrapped <= np.minimum(widths / 10, usual)
        plausible |= self.follows & in_step & (wrapped < widths / 2)
        return plausible & (wrapped > 0)

    def dips_after(self, falls: Ints) -> tuple[Ints, Mask]:
        """The falls that a jump soon makes up for, and the slots after them up to that jump."""
        later, reached = self._beside(falls, 1)
        is_back = self.closing[later] >= self.opening[falls, None]
        found, steps = self._first_jump(falls, later, reached & is_back)
        return falls[found], self._marked(falls[found] + 1, steps[found])

    def spikes_before(self, falls: Ints) -> tuple[Ints, Mask]:
        """The falls that only take back a jump, and the slots before them from that jump on."""
        earlier, reached = self._beside(falls, -1)
        was_lower = self.opening[earlier] <= self.closing[falls, None]
        found, steps = self._first_jump(falls, earlier, reached & was_lower)
        # The low state could be the false one instead, so it takes more to blame the high one.
        high, low, before = self.opening[falls], self.closing[falls], self.opening[falls - steps]
        after = (falls + 1) % len(self.follows)
        stays_low = (
            self.follows[after] & (low <= self.closing[after]) & (self.closing[after] < high)
        )
        towers = (before > 0) & (low > before) & ((high - before) / LEAST_SPIKE > low - before)
        found &= stays_low | towers
        return falls[found], self._marked((falls - steps)[found], steps[found])

    def _beside(self, falls: Ints, way: int) -> tuple[Ints, Mask]:
        """A row for each fall: the next slots that way, and whether no break lies before them."""
        slots = falls[:, None] + way * np.arange(1, MOST_FALSE_STATES + 1)
        joints = self.follows[(slots + (way < 0)) % len(self.follows)]
        return slots % len(self.follows), np.logical_and.accumulate(joints, axis=1)

    def _first_jump(self, falls: Ints, slots: Ints, eligible: Mask) -> tuple[Mask, Ints]:
        """Whether each fall's nearest eligible slot rises about as far, and how far off it is."""
        nearest = eligible.argmax(axis=1)
        jumps = slots[np.arange(len(falls)), nearest]
        rises, depths = (self.closing - self.opening)[jumps], (self.opening - self.closing)[falls]
        return eligible.any(axis=1) & (rises >= LEAST_JUMP * depths), nearest + 1

    def _marked(self, firsts: Ints, counts: Ints) -> Mask:
        owners, nth = unroll(counts)
        marked = np.zeros(len(self.follows), np.bool_)
        marked[firsts[owners] + nth] = True
        return marked
