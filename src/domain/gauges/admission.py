"""Completes stated readings from their gauges' settings, and holds them against stored ones."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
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
    updated: Raw
    """With their new values."""
    merged: Raw
    findings: Findings


def merge(stored: Raw, arrived: Raw) -> Merger:
    """`stored` reaches beyond `arrived` in time. Of arrivals with one key, the last counts."""
    both = stored + arrived
    order = both.order()
    both, is_new = both[order], order >= len(stored)
    heads = changes(*both.business_key)
    firsts, lasts = both[heads], both[np.roll(heads, -1)]
    inserted = is_new[heads]
    unlike = (firsts.units != lasts.units) | (firsts.period_from_us != lasts.period_from_us)
    unlike |= are_other_meters(firsts.meters, lasts.meters)
    updated = ~inserted & (firsts.values != lasts.values)
    for at in np.flatnonzero(~inserted & unlike)[:1]:
        raise FailedPrecondition(
            f"the stored reading at {rfc3339(firsts.read_us[at])} has another unit, period or "
            "meter number, and these never change; delete it first"
        )
    lasts = replace(lasts, meters=np.where(inserted, lasts.meters, firsts.meters))
    fresh = lasts[inserted]
    findings = [
        Findings.of(both.instants[~heads], GaugeFinding.REPEATED),
        Findings.of(fresh.instants[_overtaken(fresh, stored)], GaugeFinding.OUT_OF_ORDER),
    ]
    return Merger(fresh, lasts[updated], lasts, Findings.concat(findings))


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
