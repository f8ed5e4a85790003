"""The lines of a settlement, and the billed intervals that each of them adds up.

There is a line for each account and direction, and for each stretch of the period in which its
supplier and balancing group stay the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, changes, ints_of, mask_of
from domain.energy.sharing import apportion, flatten
from domain.energy.sheet import Energy, Sheet
from domain.export import INSTANT, QUALITY_WORDS
from domain.obis import Direction
from domain.quantities import DECIMAL, to_decimals
from domain.runs import Runs
from domain.settlement.columns import ACCOUNT_FIELDS, account_columns
from domain.settlement.digests import RECORD, Records, digest_of_intervals, records_by_line
from domain.settlement.frozen_intervals import (
    NO_SERIES,
    LineIntervals,
    counts_by_key,
    matching_series,
    pack,
    records_of,
)
from domain.settlement.register_totals import (
    REACTIVE_REGISTERS,
    TARIFFS,
    as_texts,
    reactive_columns,
    tariff_columns,
)
from domain.settlement.summary import PERCENT, TOTAL, shape_of, totals_by_key
from domain.settlement.tally import Tally
from domain.spans import Spans, overlaps
from domain.vocabulary import Sparte

PARTIES = ["supplier", "balancing_group"]
OWNER = ["malo_id", "sparte", "direction"]
"""The columns that say whose a line or an interval is."""

_FIGURES = pa.schema(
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
BREAKDOWN = pa.schema(
    {
        "ht_kwh": TOTAL,
        "nt_kwh": TOTAL,
        "tariffs": TARIFFS,
        "spitzenleistung_kw": TOTAL,
        "peak_at": INSTANT,
        "reactive_kvarh": TOTAL,
        "reactive_registers": REACTIVE_REGISTERS,
    }
)
"""What a bill states beside the total."""
DETAILS = pa.schema([pa.field("block_reasons", pa.list_(pa.string()), nullable=False), *BREAKDOWN])
"""What a line that was frozen under digest version 1 did not record."""
LINES = pa.schema([*_FIGURES, *DETAILS])
_SEALED_FIGURES = pa.schema(
    [
        pa.field("line", pa.int64(), nullable=False),
        *_FIGURES,
        pa.field("salt", pa.string()),
        pa.field("commitment", pa.string(), nullable=False),
        pa.field("line_digest", pa.string(), nullable=False),
    ]
)
FROZEN_LINES = pa.schema([*_SEALED_FIGURES, *DETAILS])
EXPORTED_LINES = {1: _SEALED_FIGURES, 2: FROZEN_LINES}
"""By digest version: an export holds no figure that its digests do not cover."""
INTERVALS = pa.schema(
    [
        *(FROZEN_LINES.field(name) for name in ("line", *OWNER, "dtm_from", "dtm_to")),
        pa.field("value", DECIMAL, nullable=False),
        pa.field("quality", pa.string(), nullable=False),
    ]
)


@dataclass(frozen=True)
class DrawnLines:
    """A sheet's lines in one direction."""

    rows: pa.Table
    records: list[Records]
    """The intervals of each line."""
    intervals: Runs
    """The same, keyed by the line's place."""
    candidates: Spans
    """Each line's time, under the id of one series that it draws on."""

    def to_store(self, in_force: Runs) -> LineIntervals:
        series_ids = matching_series(self.intervals, self.candidates, in_force)
        lines = zip(
            self.rows["intervals_digest"].to_pylist(), self.records, series_ids, strict=True
        )
        packed = {
            digest: pack(records)
            for digest, records, series_id in lines
            if series_id == NO_SERIES and len(records)
        }
        return LineIntervals(series_ids, packed)


def draw_lines(sheet: Sheet) -> Iterator[DrawnLines]:
    """An account's reactive energy stands on its import lines, or else on its export lines."""
    drawn_accounts = np.empty(0, np.int64)
    for direction in (Direction.IMPORT, Direction.EXPORT):
        energy = sheet.energy(direction)
        periods, parties = _stretches(sheet, energy, direction)
        if len(periods):
            with_reactive = ~np.isin(periods.keys, drawn_accounts)
            columns = {name: parties[name] for name in PARTIES}
            columns |= reactive_columns(sheet, periods, direction, with_reactive)
            yield _draw(sheet, energy, direction, periods, columns)
        drawn_accounts = periods.keys


def interval_rows(lines: pa.Table, records: Records) -> pa.Table:
    """The records are those of the frozen lines, one line after the other."""
    places = np.repeat(np.arange(len(lines)), ints_of(lines["interval_count"]))
    froms_us, tos_us, values, qualities = (records[name].copy() for name in RECORD.names or ())
    return pa.table(
        [
            *lines.select(["line", *OWNER]).take(places).columns,
            *(pa.array(bounds_us, INSTANT) for bounds_us in (froms_us, tos_us)),
            to_decimals(values),
            QUALITY_WORDS.take(qualities),
        ],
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
    texts = [_as_text(column.combine_chunks()) for column in lines.select(names).columns]
    return pc.binary_join_element_wise(*texts, "\0", null_handling="replace")


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        words = as_texts(column) if pa.types.is_struct(column.type.value_type) else column
        return pc.binary_join(words, " ")
    return (column.cast(pa.int64()) if column.type == INSTANT else column).cast(pa.string())


def _draw(
    sheet: Sheet, energy: Energy, direction: Direction, periods: Spans, known: dict[str, pa.Array]
) -> DrawnLines:
    """`known` holds the lines' other columns."""
    shares = apportion(energy.runs, periods)
    origins = np.full(len(periods), NO_SERIES)
    origins[shares.series_ids] = energy.origin_series_ids[shares.part_ids]
    # Adding what overlaps leaves one value for each moment, whichever registers it came from.
    intervals = flatten(shares).packed()
    counts = counts_by_key(intervals, len(periods))
    records = records_by_line(records_of(intervals), counts)
    tally, shape = Tally.of(energy, periods), shape_of(energy.runs, periods)
    electric = sheet.directory.accounts.spartes[periods.keys] == Sparte.STROM
    columns = account_columns(sheet.directory, periods, direction) | {
        # The tally's differs only where overlapping values overflow, and that blocks the line.
        "total_kwh": totals_by_key(intervals, len(periods)).sums,
        "interval_count": counts,
        "coverage_pct": tally.coverage_pct,
        "quality": tally.totals.quality_words,
        "billing_blocked": tally.blocked,
        "block_reasons": tally.block_reasons,
        "intervals_digest": list(map(digest_of_intervals, records)),
        "spitzenleistung_kw": pc.if_else(electric, shape.peaks_kw, None),
        "peak_at": pc.if_else(electric, shape.peak_starts, None),
    }
    rows = pa.table(columns | tariff_columns(sheet, periods, direction) | known, schema=LINES)
    return DrawnLines(rows, records, intervals, replace(periods, keys=origins))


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
