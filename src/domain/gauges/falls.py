"""Tells a register that rolled over from one that was misread, reset or swapped unannounced."""

from dataclasses import dataclass

import numpy as np

from domain.arrays import Floats, Ints, Mask
from domain.calendar import HOUR_US

ALWAYS_PLAUSIBLE = 1000
"""So many of a register's units may pass over its end, unless that is a tenth of its width."""
FASTEST_TURN_HOURS = 1500
MOST_RATE_RISE = 3


@dataclass(frozen=True)
class Falls:
    rollovers: Mask
    falls: Mask
    recoveries: Mask
    """Rises that only make up for the fall before them."""
    spikes: Mask
    """Rises to a state that the next two contradict."""


def judge_falls(
    opening: Ints, closing: Ints, falling: Mask, comparable: Mask, widths: Floats, lengths_us: Ints
) -> Falls:
    """For successive slots: their states and width in millionths, with 0 for an unknown width.

    A slot is `comparable` if its two states are of one meter and in one unit. A register's first
    slot never is.
    """
    # The states on either side of a replacement differ, so nothing is compared across one.
    follows = comparable & np.roll(comparable, 1) & (opening == np.roll(closing, 1))
    rises = (closing - opening).astype(np.float64)
    wrapped, hours = rises + widths, lengths_us / HOUR_US
    usual = np.maximum(
        widths * np.maximum(0.01, hours / FASTEST_TURN_HOURS), ALWAYS_PLAUSIBLE * 1e6
    )
    in_step = wrapped * np.roll(hours, 1) <= MOST_RATE_RISE * np.roll(rises, 1) * hours
    plausible = wrapped <= np.minimum(widths / 10, usual)
    plausible |= follows & in_step & (wrapped < widths / 2)
    rollovers = falling & comparable & (wrapped > 0) & plausible
    falls = falling & ~rollovers

    after_fall = follows & np.roll(falls, 1)
    recoveries = after_fall & (closing >= np.roll(opening, 1))
    stays_low = after_fall & ~falling & ~recoveries
    back_in_line = follows & (closing >= np.roll(opening, 1)) & np.roll(stays_low, -1)
    return Falls(rollovers, falls, recoveries, np.roll(back_in_line, -1))
