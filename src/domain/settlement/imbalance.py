"""Mehr- and Mindermengen: what a location drew, against what was balanced for it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import ints_of
from domain.energy.problems import VERDICT_FIELDS
from domain.energy.sheet import Sheet
from domain.master_data.directory import Directory
from domain.obis import Direction
from domain.quantities import DECIMAL, to_decimals
from domain.settlement.columns import ACCOUNT_FIELDS, account_columns
from domain.settlement.summary import PERCENT, TOTAL, difference
from domain.settlement.tally import Tally

IMBALANCES = pa.schema(
    [
        *ACCOUNT_FIELDS,
        pa.field("gemessen_kwh", TOTAL, nullable=False),
        pa.field("bilanziert_kwh", DECIMAL),
        pa.field("delta_kwh", TOTAL),
        pa.field("mehrmenge_kwh", TOTAL),
        pa.field("mindermenge_kwh", TOTAL),
        pa.field("coverage_pct", PERCENT, nullable=False),
        pa.field("quality", pa.string()),
        *VERDICT_FIELDS,
    ]
)


def by_account(directory: Directory, balanced: pa.Table) -> pa.Array:
    """Each account's quantity, or null, from rows of `malo_id`, `sparte` and `millionths`."""
    accounts = directory.find(balanced["malo_id"].combine_chunks(), ints_of(balanced["sparte"]))
    rows = pc.index_in(directory.accounts.ids, pa.array(accounts))
    return to_decimals(ints_of(balanced["millionths"])).take(rows)


def imbalances(sheet: Sheet, balanced: pa.Array) -> pa.Table:
    """`balanced` has an entry for each account. Where that is null, so is the result."""
    energy, windows = sheet.energy(Direction.IMPORT), sheet.windows
    is_balanced = np.asarray(balanced.take(windows.keys).is_valid())
    periods = windows[
        is_balanced | np.isin(windows.keys, sheet.listed(energy, Direction.IMPORT).keys)
    ]
    tally, quantities = Tally.of(energy, periods), balanced.take(periods.keys)
    deltas, zero = difference(tally.totals.sums, quantities), pa.scalar(0, TOTAL)
    columns = account_columns(sheet.directory, periods, Direction.IMPORT) | {
        "gemessen_kwh": tally.totals.sums,
        "bilanziert_kwh": quantities,
        "delta_kwh": deltas,
        "mehrmenge_kwh": pc.max_element_wise(pc.negate(deltas), zero, skip_nulls=False),
        "mindermenge_kwh": pc.max_element_wise(deltas, zero, skip_nulls=False),
        "coverage_pct": tally.coverage_pct,
        "quality": tally.totals.quality_words,
        **tally.verdict,
    }
    return pa.table(columns, schema=IMBALANCES)
