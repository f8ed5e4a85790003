"""Completes stated readings from their gauges' settings, and holds them against stored ones."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, Mask, changes, ints_of
from domain.calendar import EARLIEST_US, rfc3339
from domain.errors import FailedPrecondition, InvalidInput, SourceSettingMissing
from domain.gauges.columns import NO_TIME, OPEN, Stated
from domain.gauges.exact import TOO_LARGE, quotient
from domain.gauges.gauges import Gauges
from domain.gauges.raw import Findings, Raw, are_other_meters, meter_codes, register_keys
from domain.gauges.vocabulary import (
    UNIT_SIZES,
    UNIT_TYPES,
    UNSTATED,
    Format,
    GaugeFinding,
    GaugeType,
    GaugeUnit,
    Lifecycle,
    ReadingSource,
)


def complete(stated: Stated, gauges: Gauges) -> Raw:
    """The readings with their type, format, unit and period, in the order of their rows."""
    places, keys, settings = _locate(stated, gauges)
    units, formats = gauges.settings.units[settings], gauges.settings.formats[settings]
    types = gauges.types_in(places, units)
    for name, words, given, set_ in (
        ("type", GaugeType, stated.types, types),
        ("format", Format, stated.formats, formats),
        ("unit", GaugeUnit, stated.units, units),
    ):
        for row in np.flatnonzero((given != OPEN) & (given != set_))[:1]:
            raise InvalidInput(
                f"row {row}: by its source's setting the {name} is {words(set_[row]).name}, "
                f"not {words(given[row]).name}"
            )
    is_state = np.equal(formats, Format.CUMULATIVE)
    _refuse(is_state & (stated.values < 0), "a register's state cannot be negative")
    _refuse(~is_state & (stated.lifecycles != Lifecycle.READING), "its source gives no states")
    periods_us = _periods_us(stated, is_state, gauges.settings.intervals_us[settings])
    business_key = (keys, stated.read_us, stated.lifecycles, stated.directions, types)
    return Raw(
        *business_key, formats, units, stated.values, periods_us, meter_codes(stated.meter_numbers)
    )


def in_units_of_settings(stated: Stated, gauges: Gauges) -> Stated:
    """For senders that know nothing of a gauge: kWh become the MWh that its display shows."""
    _, _, settings = _locate(stated, gauges)
    units = gauges.settings.units[settings]
    units = np.where(UNIT_TYPES[units] == UNIT_TYPES[stated.units], units, stated.units)
    values = quotient([np.abs(stated.values), UNIT_SIZES[stated.units]], [UNIT_SIZES[units]])
    _refuse(values == TOO_LARGE, "the state is too large for its gauge's unit")
    return replace(stated, units=units, values=values * np.sign(stated.values))


def content_hash(ordered: Raw) -> bytes:
    """Of what the sender stated, so that a setting added since does not change it."""
    stated = (ordered.keys, ordered.read_us, ordered.directions, ordered.values)
    digest = hashlib.sha256()
    for column in (*stated, ordered.period_from_us, ordered.meters):
        digest.update(np.ascontiguousarray(column).data)
    return digest.digest()


@dataclass(frozen=True)
class Merger:
    """What arriving readings do to the stored ones. Each is in order."""

    inserted: Raw
    restated: Raw
    """Stored readings that arrived again, as they stand."""
    statements: Raw
    """What each of those is to become."""
    merged: Raw
    findings: Findings
    appended: Ints
    """The registers that got readings after their last, and no other change."""

    @property
    def updated_count(self) -> int:
        return int(np.count_nonzero(self.restated.differing_from(self.statements)))


def merge(stored: Raw, arrived: Raw) -> Merger:
    """`stored` reaches beyond `arrived` in time. Of arrivals with one key, the last counts."""
    stages = _staged(stored, arrived)
    both = replace(stored, lifecycles=stages) + arrived
    order = both.order()
    both, is_new = both[order], order >= len(stored)
    heads = changes(*both.business_key)
    tails = np.roll(heads, -1)
    firsts, lasts = both[heads], both[tails]
    inserted, restated = is_new[heads], ~is_new[heads] & is_new[tails]
    unlike = (firsts.units != lasts.units) | (firsts.period_from_us != lasts.period_from_us)
    unlike |= are_other_meters(firsts.meters, lasts.meters)
    for at in np.flatnonzero(restated & unlike)[:1]:
        raise FailedPrecondition(
            f"the stored reading at {rfc3339(firsts.read_us[at])} has another unit, period or "
            "meter number, and these never change; delete it first"
        )
    for at in np.flatnonzero(~heads & are_other_meters(np.roll(both.meters, 1), both.meters))[:1]:
        raise InvalidInput(
            f"two meter numbers have a reading of one register at {rfc3339(both.read_us[at])}; "
            "give each meter a gauge at its own MeLo, or use ReplaceMeter if one follows the other"
        )
    lasts = replace(lasts, meters=np.where(inserted, lasts.meters, firsts.meters))
    fresh = lasts[inserted]
    is_restaged = np.append(stages != stored.lifecycles, np.zeros(len(arrived), np.bool_))[order]
    repeated = ~heads & ~np.roll(is_restaged, 1)
    late = fresh.instants[_overtaken(fresh, stored)]
    findings = [
        Findings.of(both.instants[repeated], GaugeFinding.REPEATED),
        Findings.of(late, GaugeFinding.OUT_OF_ORDER),
    ]
    before, after = stored[order[heads][restated]], lasts[restated]
    rewritten = np.append(late.keys, after.keys[before.differing_from(after)])
    appended = np.setdiff1d(arrived.keys[changes(arrived.keys)], rewritten)
    return Merger(fresh, before, after, lasts, Findings.concat(findings), appended)


def _staged(stored: Raw, arrived: Raw) -> Ints:
    """The stored lifecycles, once an ordinary state that a replacement repeats has become its."""
    stages = stored.lifecycles.copy()
    for stage in (Lifecycle.FINAL, Lifecycle.INITIAL):
        if not len(staged := arrived[arrived.lifecycles == stage]):
            continue
        ours, theirs = _as_table(stored, "ours"), _as_table(staged, "theirs")
        key = ours.column_names[:-1]
        pairs = ours.filter(stages == Lifecycle.READING).join(theirs, key, join_type="inner")
        pairs = pairs.join(ours.filter(stages == stage).select(key), key, join_type="left anti")
        places = ints_of(pairs["ours"])
        old, new = stored[places], staged[ints_of(pairs["theirs"])]
        same = (old.values == new.values) & (old.units == new.units) & (old.formats == new.formats)
        stages[places[same & ~are_other_meters(old.meters, new.meters)]] = stage
    return stages


def _as_table(readings: Raw, numbering: str) -> pa.Table:
    """Their key without the lifecycle, and their places."""
    columns = (readings.keys, readings.read_us, readings.directions, readings.types)
    names = ["register", "read_us", "direction", "type", numbering]
    return pa.table([*columns, np.arange(len(readings))], names)


def _locate(stated: Stated, gauges: Gauges) -> tuple[Ints, Ints, Ints]:
    """Each row's gauge, register and setting."""
    places = ints_of(pc.index_in(stated.gauge_ids, gauges.ids))[stated.gauges]
    keys = register_keys(gauges.numbers[places], stated.sources, stated.directions, stated.tariffs)
    # A final state is the old meter's, whose setting ends at that instant.
    settings = gauges.settings.valid_at(
        keys, stated.read_us - (stated.lifecycles == Lifecycle.FINAL)
    )
    for row in np.flatnonzero(settings < 0)[:1]:
        raise SourceSettingMissing(
            f"row {row}: gauge {gauges.ids[places[row]]} has no setting for the source "
            f"{ReadingSource(stated.sources[row]).name} at {rfc3339(stated.read_us[row])}"
        )
    return places, keys, settings


def _overtaken(fresh: Raw, stored: Raw) -> Mask:
    following = stored.instants.starting_from(fresh.keys, fresh.read_us + 1)
    return np.asarray(np.append(stored.keys, -1)[following] == fresh.keys)


def _periods_us(stated: Stated, is_state: Mask, intervals_us: Ints) -> Ints:
    given = stated.period_from_us != NO_TIME
    _refuse(is_state & given, "a register's state has no period_from")
    _refuse(
        ~is_state & ~given & (intervals_us == UNSTATED), "a period's quantity needs period_from"
    )
    periods_us = np.where(given, stated.period_from_us, stated.read_us - intervals_us * ~is_state)
    _refuse(~is_state & (periods_us >= stated.read_us), "period_from must lie before read_at")
    _refuse(periods_us < EARLIEST_US, "its period begins before 1980")
    return periods_us


def _refuse(rows: Mask, why: str) -> None:
    if rows.any():
        raise InvalidInput(f"row {rows.argmax()}: {why}")
