"""Reads further around a change where repeated states keep the usual context from deciding."""

import numpy as np

from domain.arrays import Ints
from domain.calendar import EARLIEST_US, LATEST_US
from domain.gauges.raw import Raw
from domain.gauges.slots import CONTEXT, FELT
from domain.gauges.standstills import in_doubt, widened, zero_probes
from domain.spans import Spans
from edmd_flight.store.database import Transaction
from edmd_flight.store.gauges import readings

_GROWTH = 8


def across_standstills(
    tx: Transaction, replacements: Spans, changed: Spans, around: Raw, appended: Ints
) -> tuple[Spans, Raw]:
    """Widen the changed spans and the readings around them, as far as deriving takes.

    `changed` has a span for each register, and `around` is what `read_around` gives for it now.
    `appended` are the registers that only got readings after their last. Unusable readings are
    left out of the result.
    """
    around = around.usable()
    doubted = in_doubt(around, appended)
    if len(probes := zero_probes(around, replacements)):
        doubted = np.union1d(doubted, readings.found_above_zero(tx, probes))
    if not len(doubted):
        return changed, around
    is_doubted = np.isin(changed.keys, doubted)
    wider = _read_different_states(tx, changed[is_doubted])
    around = around[~np.isin(around.keys, doubted)] + wider
    changed = changed[~is_doubted] + widened(wider, changed[is_doubted], FELT)
    return changed.hulls(), around[around.order()]


def _read_different_states(tx: Transaction, changed: Spans) -> Raw:
    """In order, enough readings to derive the spans once they are widened by `FELT` states."""
    context, found = CONTEXT, []
    while len(changed):
        context *= _GROWTH
        some = readings.read_around(tx, changed, context).usable()
        needed = widened(some, changed, FELT + CONTEXT)
        firsts, starts, stops, lasts = (
            some.instants.starting_from(changed.keys, instants_us)
            for instants_us in (
                np.full(len(changed), EARLIEST_US),
                changed.starts_us,
                changed.ends_us + 1,
                np.full(len(changed), LATEST_US + 1),
            )
        )
        lacks_earlier = (needed.starts_us == EARLIEST_US) & (starts - firsts >= context)
        lacks_later = (needed.ends_us == LATEST_US) & (lasts - stops >= context)
        changed = changed[lacks_earlier | lacks_later]
        found.append(some[~np.isin(some.keys, changed.keys)])
    every = sum(found[1:], found[0])
    return every[every.order()]
