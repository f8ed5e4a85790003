"""The lines of a settlement, and the billed intervals that each of them adds up.

There is a line for each account and direction, and for each stretch of the period in which its
supplier and balancing group stay the same.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, changes, ints_of, mask_of, offsets_of
from domain.energy.sharing import apportion, flatten
from domain.energy.sheet import Energy, Sheet
from domain.export import INSTANT, QUALITY_WORDS
from domain.obis import Direction
from domain.quantities import DECIMAL, to_decimals
from domain.runs import Runs
from domain.settlement.columns import ACCOUNT_FIELDS, account_columns
from domain.settlement.digests import digests_of_intervals, interval_records
from domain.settlement.summary import PERCENT, TOTAL
from domain.settlement.tally import Tally
from domain.spans import Spans, overlaps
from domain.vocabulary import Sparte

PARTIES = ["supplier", "balancing_group"]
OWNER = ["malo_id", "sparte", "direction"]
"""The columns that say whose a line or an interval is."""

LINES = pa.schema(
    [
        *ACCOUNT_FIELDS,
        *(pa.field(name, pa.string()) for name in PARTIES),
        pa.field("total_kwh", TOTAL, nullable=False),
        pa.field("interval_count", pa.int64(), nullable=False),
        pa.field("coverage_pct", PERCENT, nullable=False),
        pa.field("quality", pa.string()),
        pa.field("billing_blocked", pa.bool_(), nullable=False),
        pa.field("intervals_digest", pa.string(), nullable=False),
    ]
)
FROZEN_LINES = pa.schema(
    [
        pa.field("line", pa.int64(), nullable=False),
        *LINES,
        pa.field("salt", pa.string()),
        pa.field("commitment", pa.string(), nullable=False),
        pa.field("line_digest", pa.string(), nullable=False),
    ]
)
INTERVALS = pa.schema(
    [
        *(FROZEN_LINES.field(name) for name in ("line", *OWNER, "dtm_from", "dtm_to")),
        pa.field("value", DECIMAL, nullable=False),
        pa.field("quality", pa.string(), nullable=False),
    ]
)


def draw_lines(sheet: Sheet) -> tuple[pa.Table, Runs]:
    """The sheet's lines, and their intervals: packed, disjoint, and keyed by the line's place."""
    tables: list[pa.Table] = []
    intervals = []
    for direction in Direction:
        lines, runs = _draw(sheet, direction)
        intervals.append(replace(runs, series_ids=runs.series_ids + sum(map(len, tables))))
        tables.append(lines)
    return pa.concat_tables(tables), Runs.concat(intervals).packed()


def interval_rows(lines: pa.Table, intervals: Runs) -> pa.Table:
    """The runs are packed, and keyed by the place of their frozen line."""
    owners = lines.select(["line", *OWNER]).take(np.repeat(intervals.series_ids, intervals.counts))
    times = [pa.array(bounds_us, INSTANT) for bounds_us in intervals.interval_bounds_us()]
    values, qualities = intervals.cells.values, intervals.cells.qualities
    return pa.table(
        [*owners.columns, *times, to_decimals(values), QUALITY_WORDS.take(qualities)],
        schema=INTERVALS,
    )


def totals_of_lines(lines: pa.Table) -> list[dict[str, Any]]:
    """One for each Sparte and direction that has a line."""
    sums = [("total_kwh", "sum"), ("total_kwh", "count"), ("billing_blocked", "sum")]
    keys = ["sparte", "direction", "unit"]
    totals = lines.group_by(keys).aggregate(sums).select([*keys, *map("_".join, sums)])
    named = totals.rename_columns([*keys, "total_kwh", "line_count", "blocked_count"])
    return sorted(named.to_pylist(), key=place_of_total)


def place_of_total(total: dict[str, str]) -> tuple[bool, str, bool]:
    """Strom comes first, and import before export."""
    return (
        total["sparte"] != Sparte.STROM.name,
        total["sparte"],
        total["direction"] == Direction.EXPORT,
    )


def fingerprints(lines: pa.Table, names: list[str]) -> pa.Array:
    """A text for each row, which is equal where these columns are. No stored text holds a NUL."""
    texts = [
        (column.cast(pa.int64()) if column.type == INSTANT else column).cast(pa.string())
        for column in lines.select(names).columns
    ]
    return pc.binary_join_element_wise(*texts, "\0", null_handling="replace").combine_chunks()


def _draw(sheet: Sheet, direction: Direction) -> tuple[pa.Table, Runs]:
    energy = sheet.energy(direction)
    periods, parties = _stretches(sheet, energy, direction)
    if not len(periods):
        return LINES.empty_table(), energy.runs[:0]
    # Adding what overlaps leaves one value for each moment, whichever registers it came from.
    intervals = flatten(apportion(energy.runs, periods)).packed()
    tally = Tally.of(energy, periods)
    counts = np.zeros(len(periods), np.int64)
    np.add.at(counts, intervals.series_ids, intervals.counts)
    records = interval_records(
        *intervals.interval_bounds_us(), intervals.cells.values, intervals.cells.qualities
    )
    columns = account_columns(sheet.directory, periods, direction) | {
        **{name: parties[name] for name in PARTIES},
        "total_kwh": tally.totals.sums,
        "interval_count": counts,
        "coverage_pct": tally.coverage_pct,
        "quality": tally.totals.quality_words,
        "billing_blocked": tally.blocked,
        "intervals_digest": digests_of_intervals(records, offsets_of(counts)),
    }
    return pa.table(columns, schema=LINES), intervals


def _stretches(sheet: Sheet, energy: Energy, direction: Direction) -> tuple[Spans, pa.Table]:
    pieces, terms = sheet.directory.cut_by_terms(sheet.listed_time(energy, direction), direction)
    heads = changes(pieces.keys, *(_numbered(terms[name]) for name in PARTIES))
    heads[1:] |= pieces.starts_us[1:] > pieces.ends_us[:-1]
    stretches, parties = pieces.merged(heads), terms.select(PARTIES).filter(heads)
    # The time before a supply begins, or after it ends, needs no line unless energy flowed.
    has_party = mask_of(pc.or_(*(parties[name].is_valid() for name in PARTIES)))
    has_values = np.isin(np.arange(len(stretches)), overlaps(energy.runs.spans, stretches)[1])
    kept = has_party | has_values | (np.bincount(stretches.keys)[stretches.keys] == 1)
    return stretches[kept], parties.filter(kept)


def _numbered(texts: pa.ChunkedArray) -> Ints:
    return ints_of(texts.combine_chunks().dictionary_encode(null_encoding="encode").indices)
