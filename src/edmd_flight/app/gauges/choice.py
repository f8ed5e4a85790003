"""Chooses among a location's several gauges, for states that name none of them."""

import numpy as np
import pyarrow as pa

from domain.arrays import Ints, ints_of
from domain.calendar import EARLIEST_US, LATEST_US
from domain.errors import FailedPrecondition
from domain.gauges.columns import Stated
from domain.gauges.raw import every_register, exports_of
from domain.gauges.vocabulary import Flow, Lifecycle
from domain.spans import Spans
from edmd_flight.store.database import Transaction
from edmd_flight.store.gauges import definitions, readings


def choose_gauges(
    tx: Transaction, malo_id: str, gauge_ids: list[str], stated: Stated, rows: Ints
) -> Ints:
    """For each of the rows, its gauge's place among the ids, which are in order of creation.

    It is the gauge that knows the meter's number, or the number of the meter that it replaces; or
    else the only one that can count in its direction. Any other would subtract two meters' states.
    """
    meters, exports = _meters_and_directions(tx, gauge_ids)
    numbers = stated.meter_numbers.take(rows).to_pylist()
    is_export = (stated.directions[rows] == Flow.EXPORT).tolist()
    read_us, stages = stated.read_us[rows], stated.lifecycles[rows]
    finals = {read_us[at]: numbers[at] for at in np.flatnonzero(stages == Lifecycle.FINAL)}
    initials = np.flatnonzero(stages == Lifecycle.INITIAL)
    for at in initials[np.argsort(read_us[initials])]:
        for known in meters:
            if numbers[at] is not None and finals.get(read_us[at]) in known:
                known.add(numbers[at])

    def choose(number: str | None, export: bool) -> int:
        fitting = [place for place, known in enumerate(meters) if number in known]
        fitting = fitting or [place for place, way in enumerate(exports) if way != {not export}]
        if len(fitting) != 1:
            raise FailedPrecondition(
                f"{malo_id} has {len(gauge_ids)} gauges, and nothing tells which one these states "
                "belong to: give each meter its own MeLo, or send a reading with its meter_number "
                "to its gauge_id first"
            )
        return fitting[0]

    cases = list(zip(numbers, is_export, strict=True))
    chosen = {case: choose(*case) for case in set(cases)}
    return np.array([chosen[case] for case in cases], np.int64)


def _meters_and_directions(
    tx: Transaction, gauge_ids: list[str]
) -> tuple[list[set[str]], list[set[bool]]]:
    """For each gauge, the meter numbers of its readings, and whether those are exports."""
    gauges = definitions.find_gauges(tx, None, ids=pa.array(gauge_ids))
    always = (np.full(len(gauges), bound_us) for bound_us in (EARLIEST_US, LATEST_US))
    found = readings.meters_read(tx, every_register(Spans(gauges.numbers, *always)))
    keys, numbers = ints_of(found["register"]), found["meter_number"]
    owned = [gauges.holding(keys) == place for place in range(len(gauges))]
    return (
        [set(numbers.filter(own).drop_null().to_pylist()) for own in owned],
        [set(exports_of(keys[own]).tolist()) for own in owned],
    )
