"""Keeps gauges at the register states that count, as messages arrive, are cancelled or undone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, ints_of, mask_of
from domain.calendar import rfc3339
from domain.errors import InvalidInput
from domain.export import INSTANT
from domain.gauges.raw import gauges_of, register_keys
from domain.gauges.vocabulary import UNSTATED, Flow, GaugeUnit, Lifecycle, ReadingSource, Tariff
from domain.obis import Direction, parse_obis, register_of
from domain.quantities import to_decimals, unscaled
from domain.spans import Spans
from domain.vocabulary import WORST_BILLABLE, Quality, Sparte
from edmd_flight.app.gauges.located_states import check_size, stage_register_states
from edmd_flight.app.gauges.operation import Operation
from edmd_flight.app.gauges.receipts import GaugeReceipt
from edmd_flight.app.use_case import Context
from edmd_flight.store import cancellations, stated_states, tombstones
from edmd_flight.store.database import Transaction
from edmd_flight.store.gauges import definitions, statements

_REGISTER = ["malo_id", "sparte", "unit", "read_us", "direction", "tariff"]
_READING = [*_REGISTER, "lifecycle", "meter_number"]


@dataclass
class Followed:
    """It is filled in as the block of `gauges_following` ends."""

    receipt: GaugeReceipt = field(default_factory=GaugeReceipt)
    import_ids: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    """For each state that was written, the import that stated it."""


def store_states(
    context: Context, tx: Transaction, states: pa.Table, import_id: str
) -> tuple[GaugeReceipt, list[str]]:
    """Takes the MSCONS reader's table, and gives warnings too. `tx` must be writing alone."""
    rows = _as_stated(states, import_id)
    check_size(context, len(rows))
    _refuse_rival_channels(rows, states["obis_code"])
    context.caller.check_writes(rows["sparte"].unique().to_pylist())
    locations = rows["malo_id"].combine_chunks().dictionary_encode()
    untils_us = tombstones.erased_until_us(tx, locations.dictionary)[ints_of(locations.indices)]
    qualities = _codes(states["quality"], Quality)
    faults = {
        "have no usable value": ~mask_of(pc.greater_equal(states["value"], 0)),
        "are marked as not usable": qualities > WORST_BILLABLE,
        "lie before their location's erasure": ints_of(rows["read_us"]) < untils_us,
    }
    kept = ~np.logical_or.reduce(list(faults.values()))
    with gauges_following(context, tx, locations.dictionary) as followed:
        stated_states.add_states(tx, rows.filter(kept))
        named = rows.group_by(["sender_mp_id", "document_number"]).aggregate([]).to_pydict()
        keys = cancellations.message_keys(zip(*named.values(), strict=True))
        cancellations.cancel_arriving_states(tx, keys, import_id)
    counting = np.count_nonzero(mask_of(pc.equal(followed.import_ids, import_id)))
    counts = {f"{fault}, and were left out": marked.sum() for fault, marked in faults.items()}
    idle = "are outranked or cancelled, or differ from another of their version, and do not count"
    counts[idle] = kept.sum() - counting
    counts["are not measured, which a gauge cannot note"] = qualities[kept].astype(bool).sum()
    warnings = [f"{count:,} register state(s) {fact}" for fact, count in counts.items() if count]
    totals = {"received": len(rows), "dropped": int(np.count_nonzero(~kept))}
    return followed.receipt.model_copy(update=totals), warnings


@contextmanager
def gauges_following(context: Context, tx: Transaction, malo_ids: pa.Array) -> Iterator[Followed]:
    """The block may change which of these locations' states count. `tx` is writing alone."""
    followed = Followed()
    if not len(malo_ids):
        yield followed
        return
    before = stated_states.counting_states(tx, malo_ids)
    yield followed
    after = stated_states.counting_states(tx, malo_ids)
    gone = before.join(after.select(_READING), _READING, join_type="left anti")
    # A replacement can only be removed with all the others that came in the same operation.
    unpaired = gone.filter(pc.field("lifecycle") != Lifecycle.READING)["malo_id"].unique()
    is_repaired = (pc.field("lifecycle") != Lifecycle.READING) & pc.field("malo_id").isin(unpaired)
    gone = pa.concat_tables([gone, before.filter(is_repaired)])
    if len(gone):
        _retract(context, tx, gone, unpaired)
    stays = before.join(gone.select(_REGISTER), _REGISTER, join_type="left anti")
    fresh = after.join(stays.select(["turn"]), "turn", join_type="left anti").sort_by("turn")
    if len(fresh):
        operation = stage_register_states(context, tx, _as_readings(fresh))
        followed.receipt = operation.finish(stated_states.REASON, validate_only=False)
        followed.import_ids = fresh["import_id"].combine_chunks()


def _retract(context: Context, tx: Transaction, gone: pa.Table, unpaired: pa.Array) -> None:
    """A reading that was there before any message stated it gets its value back."""
    gauges = definitions.find_gauges(tx, None, malo_ids=gone["malo_id"].unique())
    owners = {"malo_id": gauges.malo_ids, "sparte": gauges.spartes.astype(np.int16)}
    gone = gone.join(pa.table(owners | {"gauge": gauges.numbers}), list(owners), join_type="inner")
    sources, read_us = np.full(len(gone), ReadingSource.REMOTE), ints_of(gone["read_us"])
    keys = register_keys(
        ints_of(gone["gauge"]), sources, *map(ints_of, gone.select(_REGISTER[-2:]))
    )
    instants = Spans(*np.unique(np.stack([keys, read_us, read_us]), axis=1))
    unpaired_gauges = gauges.numbers[mask_of(pc.is_in(gauges.malo_ids, unpaired))]

    operation = Operation.on(context, tx, gauges.ids)
    earlier = stated_states.operations_on(tx, replace(instants, keys=gauges_of(instants.keys)))
    restored, deleted = statements.retract(tx, instants, earlier, operation.number)
    felt = [definitions.remove_replacements(tx, unpaired_gauges, int(one)) for one in earlier]
    operation.reload()
    operation.derive_gauges(Spans.concat(felt), restored + deleted)
    operation.finish("no longer stated in MSCONS", validate_only=False)


def _as_stated(states: pa.Table, import_id: str) -> pa.Table:
    codes = states["obis_code"].combine_chunks()
    registers = np.array([_register(code) for code in codes.dictionary.to_pylist()], np.int16)
    directions, tariffs = registers[ints_of(codes.indices)].T
    return pa.table(
        {
            "malo_id": states["malo_id"].cast(pa.string()),
            "import_id": pa.repeat(import_id, len(states)),
            "sender_mp_id": states["sender_mp_id"],
            "document_number": states["document_number"],
            "version_us": ints_of(states["version"]),
            "issued_us": states["issued_us"],
            "read_us": ints_of(states["read_at"]),
            "millionths": unscaled(states["value"].combine_chunks()),
            "sparte": _codes(states["sparte"], Sparte).astype(np.int16),
            "direction": directions,
            "tariff": tariffs,
            "unit": _codes(states["unit"], GaugeUnit).astype(np.int16),
            "meter_number": states["meter"].cast(pa.string()).fill_null(""),
        }
    )


def _refuse_rival_channels(rows: pa.Table, codes: pa.ChunkedArray) -> None:
    """A gauge knows no channels, so the state of one would silently take the other's place."""
    channels = pc.replace_substring_regex(codes.cast(pa.string()), ":.*", "")
    if pc.count_distinct(channels).as_py() < 2:
        return
    readings = rows.append_column("channel", channels).group_by([*_REGISTER, "meter_number"])
    counted = readings.aggregate([("channel", "count_distinct"), ("millionths", "count_distinct")])
    for row in counted.filter(
        (pc.field("channel_count_distinct") > 1) & (pc.field("millionths_count_distinct") > 1)
    ).to_pylist()[:1]:
        raise InvalidInput(
            f"{row['malo_id']} has different states of one register on several channels at "
            f"{rfc3339(row['read_us'])}; send each meter's states under its own MeLo"
        )


def _register(code: str) -> tuple[int, int]:
    obis = parse_obis(code)
    if obis is None or obis.sparte != Sparte.STROM:
        return UNSTATED, obis.tariff if obis else UNSTATED
    exports = register_of(code, Sparte.STROM).direction == Direction.EXPORT
    return Flow.EXPORT if exports else Flow.IMPORT, obis.tariff


def _as_readings(states: pa.Table) -> pa.Table:
    numbers = states["meter_number"]
    return pa.table(
        {
            "malo_id": states["malo_id"],
            "sparte": states["sparte"],
            "read_at": states["read_us"].cast(INSTANT),
            "value": to_decimals(ints_of(states["millionths"])),
            "source": pa.repeat(ReadingSource.REMOTE.name, len(states)),
            "unit": _names(states["unit"], GaugeUnit),
            "direction": _names(states["direction"], Flow),
            "tariff": _names(states["tariff"], Tariff),
            "lifecycle_state": _names(states["lifecycle"], Lifecycle),
            "meter_number": pc.if_else(pc.equal(numbers, ""), None, numbers),
        }
    )


def _codes(names: pa.ChunkedArray, words: type[IntEnum]) -> Ints:
    """For a vocabulary that counts from zero. A name that it lacks gives −1."""
    places = pc.index_in(names.cast(pa.string()), pa.array(list(words.__members__)))
    return ints_of(places.fill_null(-1))


def _names(codes: pa.ChunkedArray, words: type[IntEnum]) -> pa.ChunkedArray:
    places = pc.index_in(codes.cast(pa.int64()), pa.array([int(word) for word in words]))
    return pa.array(list(words.__members__)).take(places)
