"""What rows with a single stamp show: how long their intervals are, and which end is stamped."""

import numpy as np

from domain.arrays import Ints, bounds_of, changes
from domain.calendar import DAY_US, GAS_DAY_HOUR, HOUR_US, MINUTE_US, to_local_us
from domain.errors import InvalidInput
from edmd_flight.formats.spreadsheet.account import Account
from edmd_flight.formats.spreadsheet.entries import Entries
from edmd_flight.formats.spreadsheet.stamps import ABSENT
from edmd_flight.formats.spreadsheet.timeline import Times
from edmd_flight.formats.spreadsheet.words import Side

MONTHLY = 28 * DAY_US
"""Stands for the length of a calendar month."""

_USUAL_STEPS_US = [*(minutes * MINUTE_US for minutes in (1, 5, 10, 15, 30, 60)), DAY_US]
_MIN_SLOWER_RUN = 6
_ASK_INTERVAL = "--interval MINUTES if all intervals have that length"


def find_steps_us(entries: Entries, times: Times, account: Account) -> Ints:
    """For each row, the shortest distance between two stamps of its series."""
    if account.options.interval:
        return np.full(len(entries.rows), account.options.interval * MINUTE_US)
    order = np.lexsort((times.walls_us, entries.group_ids))
    groups, walls_us = entries.group_ids[order], times.walls_us[order]
    later = np.flatnonzero(~changes(groups) & changes(walls_us))
    if not len(later):
        account.ask(_ASK_INTERVAL, "a single time does not show how long its interval is")
        return np.full(len(order), 15 * MINUTE_US)
    gaps_us = walls_us[later] - walls_us[later - 1]
    moments = (walls_us // DAY_US).astype("datetime64[D]")
    if gaps_us.min() >= MONTHLY and (moments.astype("datetime64[M]") == moments).all():
        return np.full(len(order), MONTHLY)
    shortest_us = np.full(len(entries.groups), np.iinfo(np.int64).max)
    np.minimum.at(shortest_us, groups[later], gaps_us)
    # A series with only a stamp or two is taken to keep the table's pace.
    shortest_us[np.bincount(groups[later], minlength=len(shortest_us)) < 2] = gaps_us.min()
    steps_us = shortest_us[groups[later]]
    is_odd = ~np.isin(steps_us, _USUAL_STEPS_US) & (gaps_us == steps_us)
    is_odd |= np.isin(steps_us, _USUAL_STEPS_US) & (gaps_us % steps_us != 0)
    bounds = bounds_of(changes(groups[later], gaps_us))
    run_lengths = np.repeat(np.diff(bounds), np.diff(bounds))
    # Hours among quarter-hours would pass for gaps, and so would quarter-hours beside a slip.
    is_odd |= (gaps_us > steps_us) & (run_lengths >= _MIN_SLOWER_RUN)
    for at in np.flatnonzero(is_odd)[:1]:
        place = entries.table.sheet.place(entries.rows[order[later[at]]])
        account.ask(
            _ASK_INTERVAL,
            f"the times keep no usual, steady pace: {place} comes {gaps_us[at] / MINUTE_US:g} "
            f"minutes after the time before it; the shortest step is {steps_us[at] / MINUTE_US:g}",
        )
    return np.asarray(np.minimum(shortest_us[entries.group_ids], DAY_US))


def find_side(entries: Entries, times: Times, steps_us: Ints, account: Account) -> Side:
    given, named = account.options.stamp, ", ".join(map(str, times.columns))
    if given and times.has_clock and times.side not in (None, given):
        raise InvalidInput(
            f"the file shows that column {named} holds {times.side}s, but --stamp says {given}: "
            "leave it out, or correct the file's word with --header"
        )
    if side := given or (times.side if times.has_clock else None):
        return side
    if not times.has_clock and times.side != "end":
        return "start"
    stated = times.offsets_us != ABSENT
    is_absolute = bool(stated.all()) or (account.options.zone or times.zone) == "UTC"
    local_us = to_local_us(times.walls_us - np.where(stated, times.offsets_us, 0))
    for walls_us in [times.walls_us, local_us][: 1 + is_absolute]:
        if side := _side_by_edges(walls_us, steps_us):
            account.note(f"the stamps are taken for {side}s, because then they fill whole days")
            return side
    account.ask(
        "--stamp start or --stamp end",
        f"the times in column {named} can be the starts or the ends of their intervals",
    )
    return "start"


def _side_by_edges(walls_us: Ints, steps_us: Ints) -> Side | None:
    """Exports cover whole days. Both edges have to agree, because a row may be missing at one."""
    if (steps_us > HOUR_US).any():
        return None
    first, last = walls_us.argmin(), walls_us.argmax()
    for day_start_us in (0, GAS_DAY_HOUR * HOUR_US):
        first_us, last_us = (walls_us[[first, last]] - day_start_us) % DAY_US
        if (first_us, last_us) == (0, DAY_US - steps_us[last]):
            return "start"
        if (first_us, last_us) == (steps_us[first], 0):
            return "end"
    return None
