"""Asks for direction and Sparte where neither the file's words nor its values show them.

Values under a header that says nothing, such as `Wert`, are electricity that was drawn, unless
they follow the sun. Under a header that is not understood, they have to look like consumption.
"""

import numpy as np

from domain.arrays import Floats, Ints, Mask
from domain.calendar import DAY_US, HOUR_US, to_local_us
from domain.lazy import lazy
from domain.vocabulary import Sparte
from edmd_flight.formats.spreadsheet import stems
from edmd_flight.formats.spreadsheet.account import Account
from edmd_flight.formats.spreadsheet.entries import Group
from edmd_flight.formats.spreadsheet.names import ASK_DIRECTION, Target
from edmd_flight.formats.spreadsheet.readings import Readings
from edmd_flight.formats.spreadsheet.words import FOREIGN, STATE, folded, says

_DARK_HOURS = [22, 23, 0, 1, 2, 3]
_STANDBY = 0.02
"""An inverter's own use at night, as a share of the noon's power."""
_DAWN = 0.25
_LEAST_SUNNY_HOURS, _LEAST_SHIFT_HOURS = 4, 8
_NIGHT_END_HOUR = 5
_LEAST_DAYS = 2
_LEAST_DAY_RISE = 1.1
_LEAST_BUSY_DAYS = 0.6
"""A business is busy on five days of seven."""
_LEAST_BASE_LOAD = 0.25
"""Of the usual night, in all but a tenth of the nights. Wind has no such floor."""


def check_meaning(
    readings: Readings, groups: list[Group], targets: list[Target | None], account: Account
) -> None:
    """`groups` and `targets` are those of one table, and the readings' ids are places in both."""
    options = account.options
    undirected = np.zeros(len(groups), np.bool_)
    for at, (group, target) in enumerate(zip(groups, targets, strict=True)):
        facts = group.facts
        if target is None or facts.obis or options.obis:
            continue
        is_sparte_open = options.sparte is None and facts.sparte is None
        if is_sparte_open and _may_be_another_sparte(group):
            title = f", under the title {facts.sparte_doubt[:60]!r}," if facts.sparte_doubt else ""
            cause = f"column {group.column}{title} may or may not be electricity"
            account.ask("--sparte STROM, --sparte GAS or --sparte WAERME", cause)
        undirected[at] = facts.flow is None and target.series.sparte is Sparte.STROM
    lengths_us = readings.ends_us - readings.starts_us
    usable = undirected[readings.target_ids] & readings.filled & (lengths_us <= HOUR_US)
    shapes = _Shapes(readings[usable], len(groups))
    for at in np.flatnonzero(undirected).tolist():
        group = groups[at]
        if shapes.follow_sun[at]:
            cause = (
                f"the values in column {group.column} are zero at night and peak at noon, as a "
                "solar plant's do, and the file states no direction"
            )
        elif (cause := _doubt(group)) and _shows_consumption(at, group, shapes, account):
            account.note(
                f"column {group.column} is taken for electricity that was drawn, because it has a "
                "base load at night and rises by day"
            )
            continue
        if cause:
            account.ask(_answers(group, groups, targets, account), cause)
            return


def _may_be_another_sparte(group: Group) -> bool:
    names_medium = says(stems.OTHER_MEDIUM, group.header) and "pump" not in folded(group.header)
    return names_medium or group.has_volume or group.facts.sparte_doubt is not None


def _doubt(group: Group) -> str:
    """Empty if the words around the values are understood."""
    header = STATE.sub("", folded(group.header))
    if stems.DRAWN.search(header) and stems.FED_IN.search(header):
        return f"column {group.column} names both directions"
    if stems.PLANT.search(header) or stems.STORAGE.search(header):
        return f"column {group.column} names a plant, and no direction"
    if stems.CONSUMER.search(header) or FOREIGN.search(header):
        return ""
    if unknown := stems.unknown_words(header):
        return (
            f"{unknown[0][:40]!r} in column {group.column} is not understood, and nothing else "
            "shows what was measured"
        )
    if title := group.facts.flow_doubt:
        return f"the title {title[:60]!r} leaves open which way column {group.column} flows"
    return ""


def _shows_consumption(at: int, group: Group, shapes: "_Shapes", account: Account) -> bool:
    """Gas and heat have a daily rhythm too, but are metered by the hour."""
    if says(stems.PLANT, group.header) or says(stems.STORAGE, group.header):
        return False
    is_electricity = account.options.sparte or group.facts.sparte is not None
    return bool(shapes.have_daily_rhythm[at] and (is_electricity or shapes.are_sub_hourly[at]))


def _answers(
    group: Group, groups: list[Group], targets: list[Target | None], account: Account
) -> str:
    kept = [each for each, target in zip(groups, targets, strict=True) if target]
    if len(kept) == 1:
        is_sparte_open = account.options.sparte is None and group.facts.sparte is None
        return ASK_DIRECTION + ", or --sparte GAS or --sparte WAERME" * is_sparte_open
    if group.header and sum(each.column == group.column for each in kept) == 1:
        named = f"{group.column.split()[0]}={group.header[:150]}"
        return f"--header {named + ' Bezug'!r} or --header {named + ' Einspeisung'!r}"
    return f"{ASK_DIRECTION}; either holds for every location, unless --malo chooses one"


class _Shapes:
    """How each group's power moves through the day. Floats will do, as no figure comes of them."""

    def __init__(self, readings: Readings, group_count: int) -> None:
        self._group_count, self._groups = group_count, readings.target_ids
        lengths_us = readings.ends_us - readings.starts_us
        self._powers = np.abs(readings.values) / lengths_us
        self._days, clocks_us = np.divmod(to_local_us(readings.starts_us), DAY_US)
        self._hours = clocks_us // HOUR_US
        self.are_sub_hourly = self._count(self._groups[lengths_us < HOUR_US]) > 0
        self.follow_sun = self._follow_sun()

    def _count(self, groups: Ints) -> Ints:
        return np.bincount(groups, minlength=self._group_count)

    def _follow_sun(self) -> Mask:
        candidates = self._count(self._groups) >= _LEAST_SUNNY_HOURS
        rows = candidates[self._groups]
        places = (np.cumsum(candidates) - 1)[self._groups[rows]]
        size = int(candidates.sum())
        means, counts = _means(places * 24 + self._hours[rows], self._powers[rows], size * 24)
        means, counts = means.reshape(size, 24), counts.reshape(size, 24)
        peaks = means.max(axis=1, keepdims=True)
        is_lit = means > _STANDBY * peaks
        lit_hours = is_lit.sum(axis=1)
        # An inverter's export may have no rows at night.
        dim_hours = ((counts > 0) & (means < _DAWN * peaks)).sum(axis=1)
        has_night = counts[:, _DARK_HOURS].any(axis=1)
        has_night |= (dim_hours >= 2) & (lit_hours >= _LEAST_SHIFT_HOURS)
        centres = (means * (np.arange(24) + 0.5)).sum(axis=1) / np.maximum(means.sum(axis=1), 1e-30)
        # A machine that runs for a shift draws about the same in each of its hours.
        is_shift = (lit_hours >= _LEAST_SHIFT_HOURS) & (
            (means > 0.8 * peaks).sum(axis=1) > 0.7 * lit_hours
        )
        is_solar = has_night & ~is_lit[:, _DARK_HOURS].any(axis=1) & ~is_shift
        is_solar &= (lit_hours >= _LEAST_SUNNY_HOURS) & (np.abs(centres - 12.75) <= 2.25)
        candidates[candidates] = is_solar & (np.abs(means.argmax(axis=1) - 12.5) <= 3.5)
        return np.asarray(candidates)

    @lazy
    def have_daily_rhythm(self) -> Mask:
        keys, places = np.unique(self._groups << 16 | self._days, return_inverse=True)
        is_day = self._hours >= _NIGHT_END_HOUR
        means, counts = _means(2 * places + is_day, self._powers, 2 * len(keys))
        is_whole = (counts.reshape(-1, 2) > 0).all(axis=1)
        groups, (nights, days) = keys[is_whole] >> 16, means.reshape(-1, 2)[is_whole].T
        usual_nights, day_counts = _means(groups, nights, self._group_count)
        busy = self._count(groups[days > _LEAST_DAY_RISE * nights])
        based = self._count(groups[nights > _LEAST_BASE_LOAD * usual_nights[groups]])
        has_rhythm = (busy >= _LEAST_BUSY_DAYS * day_counts) & (based >= 0.9 * day_counts)
        return np.asarray(has_rhythm & (day_counts >= _LEAST_DAYS))


def _means(places: Ints, values: Floats, size: int) -> tuple[Floats, Ints]:
    """The mean of the values at each place, or 0, and their number."""
    counts = np.bincount(places, minlength=size)
    return np.bincount(places, values, size) / np.maximum(counts, 1), counts
