"""Validates values that are stored already, and knows which of them someone has vouched for."""

import numpy as np
import pyarrow as pa

from domain.arrays import Mask, ints_of, mask_of
from domain.calendar import DAY_US
from domain.runs import Runs
from domain.series import Series
from domain.validation.revalidation import Revalidation
from domain.vocabulary import DOUBTS, SeriesKind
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

    A day on either side is validated too, and V04 sees whole days, so that the verdict on a value
    does not depend on where the range was cut. A doubt that was raised on delivery stays.
    """
    capacities = find_capacities(tx, series, as_of_us)
    rules = Revalidation(series, context.config.quality.thresholds, capacities)

    def read(since_us: int) -> tuple[Claims, Runs]:
        days, view = rules.whole_days(since_us, to_us + DAY_US), View(as_of_us)
        claims, runs = read_in_force(tx, context.warehouse, SeriesKind.BILLING, days, view)
        return claims, runs.packed()

    def asked(runs: Runs) -> Runs:
        return runs.starting_within(from_us, to_us).packed()

    claims, stored = read(from_us - DAY_US)
    runs = rules.with_doubts(stored)
    # Earlier days can only vouch for a value, so they are read only for one that is newly in doubt.
    if (asked(runs).cells.findings & ~asked(stored).cells.findings).any():
        claims, stored = read(from_us - PEAKS_LAST_US)
        runs = rules.with_doubts(stored)
    runs = runs.overlapping(series.windows(from_us - DAY_US, to_us + DAY_US)).packed()
    return asked(rules.with_other_findings(runs, as_of_us)), claims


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
