"""Brennwert and Zustandszahl. They are series whose intervals are their periods of validity."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.obis import Direction, GasFactor
from domain.quantities import DECIMAL, to_decimals
from domain.runs import Runs
from domain.settlement.sheet import Sheet
from domain.spans import Spans, overlaps, skyline


def valid_factors(sheet: Sheet, factor: GasFactor) -> Runs:
    """One run of one interval for each period of validity, keyed by account and disjoint.

    A location's own come before its MeLos'. Where several apply, the latest delivery does.
    """
    values, directory = (
        sheet.of_series(sheet.series.holding(factor)).billable().singles(),
        sheet.directory,
    )
    values = replace(values, series_ids=directory.accounts_of(values.series_ids))
    links = directory.links(Direction.IMPORT).in_melo_order()
    lent, link, shared = overlaps(values.spans, links.by_melo)
    spans = values.spans + replace(shared, keys=links.owners.keys[link])
    holders = np.append(np.arange(len(values)), lent)
    is_own = np.arange(len(spans)) < len(values)
    winners, validity = skyline(spans, values.part_ids[holders] + (is_own << 60))
    chosen = values[holders[winners]]
    return Runs.of_singles(validity, chosen.part_ids, chosen.cells[chosen.first_cells])


def mean_factors(sheet: Sheet, periods: Spans, factor: GasFactor) -> pa.Array:
    """For each period, the mean over the time for which one is known; else null."""
    if not sheet.series.holding(factor).any():
        return pa.nulls(len(periods), DECIMAL)
    factors = valid_factors(sheet, factor)
    holders, places, shared = overlaps(factors.spans, periods)
    weights = pa.array(shared.ends_us - shared.starts_us).cast(pa.decimal128(19, 0))
    weighted = pc.multiply(to_decimals(factors.cells.values[holders]), weights)
    sums = pa.table({"place": places, "weighted": weighted, "weight": weights}).group_by("place")
    sums = sums.aggregate([("weighted", "sum"), ("weight", "sum")])
    means = pc.divide(
        sums["weighted_sum"].cast(pa.decimal256(38, 6)),
        sums["weight_sum"].cast(pa.decimal256(19, 0)),
    )
    means = pc.round(means, 6, "half_towards_infinity").cast(DECIMAL).combine_chunks()
    return means.take(pc.index_in(np.arange(len(periods)), sums["place"].combine_chunks()))
