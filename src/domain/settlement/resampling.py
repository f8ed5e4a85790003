"""Energy by quarter-hour, hour, day, month or year of the Berlin calendar."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, Mask, changes, ints_of
from domain.cadence import cadences_us, nominal_us
from domain.calendar import DAY_US
from domain.energy.marks import REMAINDER, lacking
from domain.energy.problems import VERDICT_FIELDS
from domain.energy.sheet import Sheet
from domain.master_data.directory import Directory
from domain.obis import Direction
from domain.runs import Runs
from domain.settlement.columns import ACCOUNT_FIELDS, account_columns
from domain.settlement.periods import Resolution
from domain.settlement.summary import PERCENT, TOTAL, shape_of
from domain.settlement.tally import Tally
from domain.spans import Spans, overlaps
from domain.vocabulary import Sparte

RESAMPLED = pa.schema(
    [
        *(field.with_name(field.name.removeprefix("dtm_")) for field in ACCOUNT_FIELDS),
        pa.field("total_kwh", TOTAL, nullable=False),
        pa.field("peak_kw", TOTAL),
        pa.field("interval_count", pa.int64(), nullable=False),
        pa.field("expected_count", pa.int64()),
        pa.field("coverage_pct", PERCENT, nullable=False),
        pa.field("quality", pa.string()),
        pa.field("doubtful", pa.bool_(), nullable=False),
        *VERDICT_FIELDS,
    ]
)

_CALENDAR_CADENCES_US = {
    Resolution.DAY: DAY_US,
    Resolution.MONTH: 30 * DAY_US,
    Resolution.YEAR: 365 * DAY_US,
}


def resampled(sheet: Sheet, direction: Direction, resolution: Resolution) -> pa.Table:
    """Every bucket has a row, so that a gap shows."""
    energy, accounts = sheet.energy(direction), sheet.directory.accounts
    windows = sheet.listed(energy, direction)
    buckets = resolution.buckets(windows, accounts.gas[windows.keys])
    tally, shape = Tally.of(energy, buckets), shape_of(energy.runs, buckets)
    columns = [
        *account_columns(sheet.directory, buckets, direction).values(),
        tally.totals.sums,
        pc.if_else(accounts.spartes[buckets.keys] != Sparte.WASSER, shape.peaks_kw, None),
        shape.interval_counts,
        expected_counts(sheet.directory, direction, energy.runs, windows, buckets),
        tally.coverage_pct,
        tally.totals.quality_words,
        tally.doubted,
        *tally.verdict.values(),
    ]
    return pa.table(columns, schema=RESAMPLED)


def expected_counts(
    directory: Directory, direction: Direction, runs: Runs, windows: Spans, buckets: Spans
) -> pa.Array:
    """How many intervals should start in each bucket; null where no cadence is known."""
    own_cadences_us, origins_us = _own_grids(runs, len(directory.accounts))
    stretches, terms = directory.cut_by_terms(windows, direction)
    stated_us = nominal_us(ints_of(terms["cadence_secs"].fill_null(0)) * 1_000_000)
    steps_us = np.where(stated_us > 0, stated_us, own_cadences_us[stretches.keys])
    known = steps_us > 0
    places, stretch, pieces = overlaps(buckets, stretches[known])
    gas = directory.accounts.gas[pieces.keys]
    counts = np.zeros(len(buckets), np.int64)
    np.add.at(
        counts, places, _starts_in(pieces, steps_us[known][stretch], origins_us[pieces.keys], gas)
    )
    return pa.array(counts, mask=np.bincount(places, minlength=len(buckets)) == 0)


def _own_grids(runs: Runs, account_count: int) -> tuple[Ints, Ints]:
    """Each account's median interval, and the start of one that is so long. Zero if it has none."""
    runs = lacking(runs, REMAINDER).in_order()
    regular = runs[nominal_us(runs.steps_us) == cadences_us(runs)]
    firsts = regular[changes(regular.series_ids)]
    steps_us, origins_us = np.zeros((2, account_count), np.int64)
    steps_us[firsts.series_ids] = nominal_us(firsts.steps_us)
    origins_us[firsts.series_ids] = firsts.starts_us
    return steps_us, origins_us


def _starts_in(spans: Spans, steps_us: Ints, origins_us: Ints, gas: Mask) -> Ints:
    counts = (origins_us - spans.starts_us) // steps_us - (origins_us - spans.ends_us) // steps_us
    for resolution, nominal_step_us in _CALENDAR_CADENCES_US.items():
        by_calendar = steps_us == nominal_step_us
        counts[by_calendar] = resolution.edges_in(spans[by_calendar], gas[by_calendar])
    return counts
