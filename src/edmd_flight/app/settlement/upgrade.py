"""Stores the intervals of the settlements that were frozen in stored format 1.

That format kept only their digests. A background job calculates the intervals by its rules, and
stores those that match. Each step can be repeated, and every server gets the same result, so the
job needs no lock and goes on after a crash. Until it is done, a reader calculates what it lacks.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from cachetools import LRUCache

from domain.format_1.billing import MAX_WIDENINGS, Account, Locations, Window, widened
from domain.format_1.intervals import Intervals, spans_of
from domain.runs import Runs
from domain.settlement.digests import Records, digest_of_intervals, interval_records
from domain.settlement.frozen_intervals import chunks_of, pack
from domain.settlement.periods import Period
from domain.spans import Spans
from domain.vocabulary import SeriesKind, Sparte
from edmd_flight.app.turns import take_turns
from edmd_flight.app.use_case import App, Context
from edmd_flight.store import settlements
from edmd_flight.store.claims import View
from edmd_flight.store.database import NO_TENANT
from edmd_flight.store.in_force import read_in_force
from edmd_flight.store.settlement import upgrade
from edmd_flight.store.settlement.frozen_intervals import store_packed
from edmd_flight.store.settlements import SettlementRecord

log = logging.getLogger(__name__)

KEPT_INTERVALS = 2_000_000
READ_AHEAD = 4
"""So many accounts for each line are read together. A larger formula's sources are read singly."""


@dataclass(frozen=True)
class Recalculated:
    line: int
    records: Records
    series_id: int | None
    """Of the series whose billable values these are, if there is one."""


def upgrade_settlements(app: App) -> None:
    """A background job."""
    with app.database.snapshot(NO_TENANT) as tx:
        waiting = upgrade.awaiting_upgrade(tx)

    def upgrade_tenant(context: Context) -> None:
        for name in (row["name"] for row in waiting if row["tenant"] == context.tenant):
            _upgrade(context, name, app)

    take_turns(app, (row["tenant"] for row in waiting), upgrade_tenant)


def recalculate(
    context: Context, record: SettlementRecord, numbers: Sequence[int]
) -> Iterator[Recalculated]:
    """Those of the numbered lines for which the rules of format 1 give what was frozen."""
    values = _ValuesInForce(context, record.as_of_us)
    # In one snapshot, an erasure has renamed a location everywhere or nowhere.
    with context.reading() as tx:
        lines = upgrade.find_lines(tx, record, numbers)
        malo_ids = {line["malo_id"] for line in lines}
        locations = upgrade.read_locations(tx, malo_ids, record.as_of_us, values.of_series)
    accounts = [(line["malo_id"], int(Sparte[line["sparte"]])) for line in lines]
    drawn_on = islice(dict.fromkeys([*accounts, *locations.registers]), len(lines) * READ_AHEAD)
    values.read_ahead(locations, {one: _window(record.period, one) for one in drawn_on})
    for line, account in zip(lines, accounts, strict=True):
        window, stretch = _window(record.period, account), (line["dtm_from"], line["dtm_to"])
        energy, _ = locations.energy(
            account, line["direction"], window, is_portfolio=not record.location_count
        )
        records = _records(energy.within(spans_of([stretch])).added())
        if digest_of_intervals(records) == line["intervals_digest"]:
            matching = (
                key
                for key in _series(locations, account)
                if np.array_equal(records, _starting_in(values.of_series(key, window), stretch))
            )
            yield Recalculated(line["line"], records, next(matching, None))


def _upgrade(context: Context, name: str, app: App) -> None:
    with context.reading() as tx:
        if (record := settlements.find_settlement(tx, name)) is None:
            return  # An erasure has changed its name, and the next run finds it under the new one.
        lines = upgrade.lines_without_intervals(tx, record)
    for chunk in chunks_of(lines):
        if app.stopping.is_set():
            return
        found = list(recalculate(context, record, chunk["line"].to_pylist()))
        others = (one.records for one in found if one.series_id is None)
        packed = {digest_of_intervals(records): pack(records) for records in others}
        series_ids = {one.line: one.series_id for one in found if one.series_id is not None}
        with context.writing() as tx:
            store_packed(tx, packed)
            upgrade.refer_to_series(tx, record, series_ids)
            tx.commit()
        if lost := len(chunk) - len(found):
            log.error(
                "The readings no longer give %s lines of settlement %s", lost, record.settlement_id
            )
    with context.writing() as tx:
        upgrade.finish_upgrade(tx, record)
        tx.commit()
    log.info("The intervals of settlement %s are stored", record.settlement_id)


class _ValuesInForce:
    """Reads series as of one instant, each time in a short snapshot, and keeps the latest."""

    def __init__(self, context: Context, as_of_us: int) -> None:
        self._context, self._view = context, View(as_of_us)
        self._kept: LRUCache[int, tuple[Window, Intervals]] = LRUCache(
            KEPT_INTERVALS, lambda kept: min(len(kept[1]), KEPT_INTERVALS)
        )

    def read_ahead(self, locations: Locations, windows: Mapping[Account, Window]) -> None:
        """One read for all is much quicker than one for each, and so is each widening."""
        for _ in range(MAX_WIDENINGS + 1):
            keys = {one: [key for key, _ in locations.registers[one]] for one in windows}
            if not any(keys.values()):
                return
            found = self._read({key: windows[one] for one in windows for key in keys[one]})
            wider = {
                one: widened(window, Spans.concat([found[key].spans for key in keys[one]]))
                for one, window in windows.items()
                if len(keys[one]) > 1
            }
            windows = {one: window for one, window in wider.items() if window != windows[one]}

    def of_series(self, series_id: int, window: Window) -> Intervals:
        (from_us, to_us), values = self._kept.get(series_id, ((0, 0), None))
        if values is None or window[0] < from_us or to_us < window[1]:
            values = self._read({series_id: window})[series_id]
        return values[values.touching(spans_of([window]))]

    def _read(self, windows: Mapping[int, Window]) -> dict[int, Intervals]:
        context, keys = self._context, np.array(list(windows), np.int64)
        spans = replace(spans_of(windows.values()), keys=keys).hulls()
        with context.reading() as tx:
            _, runs = read_in_force(tx, context.warehouse, SeriesKind.BILLING, spans, self._view)
        firsts, stops = np.searchsorted(runs.series_ids, [keys, keys + 1])
        found = {}
        for (key, window), first, stop in zip(windows.items(), firsts, stops, strict=True):
            found[key] = _intervals(runs[first:stop])
            self._kept[key] = window, found[key]
        return found


def _series(locations: Locations, account: Account) -> list[int]:
    """The ids of the account's own series, and of its MeLos'."""
    melos = {(name, account[1]) for term in locations.terms[account] for name in term.melo_ids}
    return [key for one in (account, *sorted(melos)) for key, _ in locations.registers[one]]


def _window(period: Period, account: Account) -> Window:
    if account[1] == Sparte.GAS:
        return period.gas_from_us, period.gas_to_us
    return period.from_us, period.to_us


def _intervals(runs: Runs) -> Intervals:
    starts_us, ends_us = runs.interval_bounds_us()
    cells = runs.packed().cells
    return Intervals(
        Spans(np.zeros_like(starts_us), starts_us, ends_us), cells.values, cells.qualities
    )


def _starting_in(values: Intervals, window: Window) -> Records:
    starts_us = values.spans.starts_us
    return _records(values[(starts_us >= window[0]) & (starts_us < window[1])].billable())


def _records(intervals: Intervals) -> Records:
    spans = intervals.spans
    return interval_records(spans.starts_us, spans.ends_us, intervals.values, intervals.qualities)
