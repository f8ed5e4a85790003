"""Register states from senders that name a location and no gauge: messages and reading orders."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, ints_of, offsets_of
from domain.errors import FailedPrecondition
from domain.export import INSTANT
from domain.gauges.admission import complete, in_units_of_settings
from domain.gauges.columns import Stated, read_stated
from domain.gauges.definitions import Gauge, settings_for_states, settings_of
from domain.gauges.gauges import Gauges
from domain.gauges.identifiers import spelt
from domain.gauges.raw import register_keys
from domain.gauges.vocabulary import (
    UNIT_TYPES,
    Format,
    GaugeType,
    GaugeUnit,
    Lifecycle,
    ReadingSource,
)
from domain.vocabulary import Sparte
from edmd_flight.app.gauges.choice import choose_gauges
from edmd_flight.app.gauges.imports import check_size
from edmd_flight.app.gauges.operation import Operation, new_ids
from edmd_flight.app.use_case import Context
from edmd_flight.store import locks, tombstones
from edmd_flight.store.database import Transaction
from edmd_flight.store.gauges import definitions

_Kind = tuple[str, int, int]
"""A location, a Sparte, and what is measured."""

_CANONICAL = {GaugeType.ENERGY: GaugeUnit.KWH, GaugeType.VOLUME: GaugeUnit.M3}


def stage_register_states(context: Context, tx: Transaction, states: pa.Table) -> Operation:
    """Write the states as one import. The caller ends it with `finish`, and then commits.

    The columns are those of the table `readings`, with `malo_id` (normalised) and `sparte` (its
    code) in place of `gauge_id`. `unit` is required, and is one of energy or volume. A `final` or
    `initial` row records a replacement, and states of two `meter_number`s are never subtracted.

    A state goes to its location's gauge of that Sparte and type. A gauge or a source setting
    that is missing is created. States from before an erasure are dropped and counted.

    This takes the locks up to those of the derived series. A transaction that also writes other
    deliveries would take them out of order, so it must be opened with `alone=True`.
    """
    check_size(context, len(states), len(states["malo_id"].unique()))
    context.caller.check_writes(states["sparte"].unique().to_pylist())
    kept = _after_erasures(tx, states)
    unplaced = kept.drop_columns("sparte").append_column("gauge_id", kept["malo_id"])
    stated = read_stated(unplaced)
    stated = _placed(tx, stated, kept["malo_id"].combine_chunks(), ints_of(kept["sparte"]))
    operation = Operation.on(context, tx, stated.gauge_ids)
    _add_missing_settings(operation, stated)
    stated = replace(stated, formats=np.full(len(stated), int(Format.CUMULATIVE)))
    arrived = complete(in_units_of_settings(stated, operation.gauges), operation.gauges)
    operation.store(arrived[arrived.order()], stated.meter_numbers)
    operation.count(received=len(states), dropped=len(states) - len(kept))
    return operation


def _after_erasures(tx: Transaction, states: pa.Table) -> pa.Table:
    locations = states["malo_id"].combine_chunks().dictionary_encode()
    untils_us = tombstones.erased_until_us(tx, locations.dictionary)[ints_of(locations.indices)]
    kept = states.filter(pc.greater_equal(states["read_at"], pa.array(untils_us, INSTANT)))
    if len(states) and not len(kept):
        raise FailedPrecondition(
            f"{states['malo_id'][0]} was erased, and its earlier readings cannot be stored again"
        )
    return kept


def _placed(tx: Transaction, stated: Stated, malo_ids: pa.Array, spartes: Ints) -> Stated:
    """With each row's gauge."""
    types = UNIT_TYPES[stated.units]
    cases = (stated.gauges * len(Sparte) + spartes) * len(GaugeType) + types
    _, rows, case_of = np.unique(cases, return_index=True, return_inverse=True)
    locations = malo_ids.take(rows)
    wanted = list(
        zip(locations.to_pylist(), spartes[rows].tolist(), types[rows].tolist(), strict=True)
    )
    found = _by_kind(definitions.find_gauges(tx, None, malo_ids=locations))
    if not found.keys() >= set(wanted):
        locks.lock_new_gauges(tx)
        found = _with_new_gauges(tx, definitions.find_gauges(tx, None, malo_ids=locations), wanted)
    gauge_ids = [gauge_id for kind in wanted for gauge_id in found[kind]]
    counts = np.array([len(found[kind]) for kind in wanted], np.int64)
    places = offsets_of(counts)[case_of]
    for case in np.flatnonzero(counts > 1).tolist():
        own = np.flatnonzero(case_of == case)
        places[own] += choose_gauges(tx, wanted[case][0], found[wanted[case]], stated, own)
    used, places = np.unique(places, return_inverse=True)
    return replace(stated, gauge_ids=pa.array(gauge_ids, pa.string()).take(used), gauges=places)


def _by_kind(gauges: Gauges) -> dict[_Kind, list[str]]:
    """The ids of the gauges that take states."""
    columns = (gauges.malo_ids, gauges.spartes, gauges.types, gauges.manual_formats, gauges.ids)
    found: dict[_Kind, list[str]] = {}
    for malo_id, sparte, kind, manual_format, gauge_id in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        if manual_format == Format.CUMULATIVE:
            found.setdefault((malo_id, sparte, kind), []).append(gauge_id)
    return found


def _with_new_gauges(
    tx: Transaction, gauges: Gauges, wanted: list[_Kind]
) -> dict[_Kind, list[str]]:
    found, channels, new = _by_kind(gauges), defaultdict(set), []
    for malo_id, channel in zip(gauges.malo_ids.tolist(), gauges.channels.tolist(), strict=True):
        channels[malo_id].add(channel)
    missing = [kind for kind in wanted if kind not in found]
    for kind, gauge_id in zip(missing, spelt(new_ids(tx, len(missing))).tolist(), strict=True):
        malo_id, sparte, measures = kind[0], Sparte(kind[1]), GaugeType(kind[2])
        gauge = Gauge(gauge_id, malo_id, sparte, measures, _CANONICAL[measures])
        new.append(gauge.admitted(channels[malo_id]))
        channels[malo_id].add(new[-1].channel)
        found[kind] = [gauge_id]
    definitions.add_gauges(tx, new)
    return found


def _add_missing_settings(operation: Operation, stated: Stated) -> None:
    gauges = operation.gauges
    places = ints_of(pc.index_in(stated.gauge_ids, gauges.ids))[stated.gauges]
    unstated = np.zeros_like(places)
    registers = register_keys(gauges.numbers[places], stated.sources, unstated, unstated)
    instants_us = stated.read_us - (stated.lifecycles == Lifecycle.FINAL)
    lacking = np.flatnonzero(gauges.settings.valid_at(registers, instants_us) < 0)
    new = [
        (int(gauges.numbers[places[row]]), setting)
        for row in lacking[np.unique(registers[lacking], return_index=True)[1]]
        for setting in settings_for_states(
            Gauge.at(gauges, places[row]),
            settings_of(gauges, places[row]),
            ReadingSource(stated.sources[row]),
            GaugeUnit(stated.units[row]),
        )
    ]
    if new:
        definitions.put_settings(operation.tx, new)
        operation.reload()
