"""Validates values that are stored already, and knows which of them someone has vouched for."""

import numpy as np
import pyarrow as pa

from domain.arrays import Mask, ints_of, mask_of
from domain.calendar import DAY_US, EARLIEST_US
from domain.plausibility import Peaks, SpikeCheck
from domain.runs import Runs
from domain.series import Series
from domain.validation import validate
from domain.vocabulary import DOUBTS, Finding, SeriesKind
from edmd_flight.app.capacities import find_capacities
from edmd_flight.app.use_case import Context
from edmd_flight.store import acceptances
from edmd_flight.store.claims import Claims, View
from edmd_flight.store.database import Transaction
from edmd_flight.store.in_force import read_in_force

PEAKS_LAST_US = 365 * DAY_US
"""An older peak has faded to less than a thousandth."""

_KEYS = ["series_id", "start_us", "end_us", "millionths"]


def revalidate(
    context: Context, tx: Transaction, series: Series, from_us: int, to_us: int, as_of_us: int
) -> tuple[Runs, Claims]:
    """The values in force that start in the range, packed, with their findings at that instant.

    A day on either side is validated too, so that the verdict on a value does not depend on
    where the range was cut. A doubt that was raised on delivery stays.
    """
    windows = series.windows(from_us - DAY_US - PEAKS_LAST_US, to_us + DAY_US)
    claims, known = read_in_force(
        tx, context.warehouse, SeriesKind.BILLING, windows, View(as_of_us)
    )
    runs = known.overlapping(series.windows(from_us - DAY_US, to_us + DAY_US)).packed()
    series = series[np.isin(series.ids, runs.series_ids)]
    if not len(series):
        return runs, claims
    thresholds, capacities = (
        context.config.quality.thresholds,
        find_capacities(tx, series, as_of_us),
    )

    def check(some: Runs, peaks: Peaks) -> SpikeCheck:
        some = some.cut_at_days(series.gas[series.index_of(some.series_ids)])
        return SpikeCheck(some, series, peaks, thresholds, np.zeros(len(series)), capacities)

    # The stored peaks have no history, and would let later deliveries change this verdict.
    earlier = known.overlapping(series.windows(EARLIEST_US, from_us - DAY_US)).packed()
    earlier = earlier.where(earlier.cells.findings & int(Finding.V10) == 0).packed()
    _, peaks = check(earlier, Peaks.none(len(series))).run()
    runs = runs.with_findings(runs.cells.findings & np.uint16(DOUBTS))
    validated = validate(check(runs, peaks), as_of_us)
    return validated.runs.starting_within(from_us, to_us).packed(), claims


def doubted(runs: Runs, claims: Claims) -> Runs:
    """A run for each of the packed intervals that has a doubt, unless an operator stated it."""
    singles = runs.where(runs.cells.findings & int(DOUBTS) != 0).singles()
    return singles[
        ~mask_of(claims.provenance["correction"])[claims.parts.index_of(singles.part_ids)]
    ]


def accepted(tx: Transaction, singles: Runs, as_of_us: int) -> Mask:
    marked = np.zeros(len(singles), np.bool_)
    if len(singles):
        found = acceptances.find_acceptances(tx, singles.spans.hulls(), as_of_us).select(_KEYS)
        values = singles.cells.values[singles.first_cells]
        columns = [singles.series_ids, singles.starts_us, singles.ends_us, values]
        asked = pa.table([*columns, np.arange(len(singles))], names=[*_KEYS, "place"])
        marked[ints_of(asked.join(found, _KEYS, join_type="left semi")["place"])] = True
    return marked


def without_settled_doubts(tx: Transaction, runs: Runs, claims: Claims, as_of_us: int) -> Runs:
    """The runs, with V03 and V04 taken off what was corrected or accepted."""
    if not np.bitwise_or.reduce(runs.cells.findings) & np.uint16(DOUBTS):
        return runs
    runs = runs.packed()
    doubts = doubted(runs, claims)
    still_open = doubts.first_cells[~accepted(tx, doubts, as_of_us)]
    findings = runs.cells.findings & ~np.uint16(DOUBTS)
    findings[still_open] = runs.cells.findings[still_open]
    return runs.with_findings(findings)
