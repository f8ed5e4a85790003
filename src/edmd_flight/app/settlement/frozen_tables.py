"""A frozen settlement's lines as they are stored, and its intervals as they are drawn anew."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import groups_of, ints_of
from domain.calendar import rfc3339
from domain.errors import EdmdError, InvalidInput
from domain.runs import Runs
from domain.settlement.lines import (
    FROZEN_LINES,
    INTERVALS,
    OWNER,
    draw_lines,
    fingerprints,
    interval_rows,
)
from domain.settlement.periods import Period
from edmd_flight.app.access import Action
from edmd_flight.app.ahead import mapped_ahead
from edmd_flight.app.energy.book import Book, reserve_sheets
from edmd_flight.app.models import Instant, Label, Model, optional_us
from edmd_flight.app.settlement.frozen import find_frozen, narrowed, reopened, within_scope
from edmd_flight.app.settlement.queries import Figures
from edmd_flight.app.use_case import Context, use_case
from edmd_flight.store import settlements
from edmd_flight.store.settlements import SettlementRecord

CHUNK_INTERVALS = 400_000

_IDENTITY = [*OWNER, "dtm_from", "dtm_to", "intervals_digest"]


class OfSettlement(Model):
    table: str
    name: Label
    as_of: Instant | None = None
    """Only the settlement's own. Clients repeat it when they resume a stream."""

    def pinned_us(self, record: SettlementRecord) -> int:
        if optional_us(self.as_of) not in (None, record.as_of_us):
            raise InvalidInput(f"{record.name!r} is frozen as of {rfc3339(record.as_of_us)}")
        return record.as_of_us


@use_case(Action.READ_BILLING_PERIOD)
def read_settlement_lines(context: Context, request: OfSettlement) -> Figures:
    with context.reading() as tx:
        record = find_frozen(context, tx, request.name)
        lines = settlements.read_lines(tx, record)
    return Figures(FROZEN_LINES, request.pinned_us(record), lambda: [lines])


@use_case(Action.READ_TIMESERIES)
def read_settlement_intervals(context: Context, request: OfSettlement) -> Figures:
    """Line by line, in order of time. The stream fails rather than differ from what was frozen."""
    with reopened(context, request.name) as (record, malo_ids, lines):
        book = within_scope(Book.open(context, malo_ids, request.pinned_us(record)), record)
    lines = lines.filter(pc.field("interval_count") > 0)
    locations = ints_of(lines["malo_id"].combine_chunks().dictionary_encode().indices)
    groups = groups_of(locations, ints_of(lines["interval_count"]), CHUNK_INTERVALS)
    reserve_sheets(context, int(ints_of(lines["interval_count"]).sum()))
    redraw = partial(_intervals, book, record.period)
    return Figures(
        INTERVALS, record.as_of_us, lambda: mapped_ahead(redraw, (lines[one] for one in groups))
    )


def _intervals(book: Book, period: Period, frozen: pa.Table) -> pa.Table:
    wanted, found = fingerprints(frozen, _IDENTITY), []
    for lines, runs in narrowed(book, frozen["malo_id"].combine_chunks()).map(period, draw_lines):
        places = ints_of(pc.index_in(fingerprints(lines, _IDENTITY), wanted).fill_null(-1))
        runs = replace(runs, series_ids=places[runs.series_ids])
        found.append(runs[runs.series_ids >= 0])
    intervals = Runs.concat(found).in_order().packed()
    for lost in np.setdiff1d(np.arange(len(frozen)), intervals.series_ids)[:1]:
        raise EdmdError(
            f"the stored readings no longer give the intervals that line {frozen['line'][lost]} "
            "was frozen with"
        )
    return interval_rows(frozen, intervals)
