"""Which capacity holds for a series, and when."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import ints_of, mask_of
from domain.master_data.directory import Directory, melos_of
from domain.obis import Direction
from domain.plausibility import Capacities
from domain.quantities import MILLION
from domain.series import Series
from domain.spans import Spans, overlaps, skyline


def capacities_of(series: Series, terms: pa.Table) -> Capacities:
    """For registers of energy: their location's capacity, or else that of the MaLo it serves."""
    directory = Directory.of(series, terms.filter(terms["capacity"].is_valid()), [])
    terms = directory.terms
    holders = np.append(np.arange(len(terms)), melos_of(terms)[1])
    spans = directory.term_spans + directory.all_links.by_melo
    is_own = (np.arange(len(spans)) < len(terms)).astype(np.int64)
    found, sources = [], []
    for direction in Direction:
        other_way = mask_of(pc.not_equal(terms["direction"], direction))
        applying = np.flatnonzero(~other_way[holders])
        winners, stretches = skyline(spans[applying], is_own[applying])
        billed = series.billed_as(direction)
        always = replace(series.windows(0, 2**62), keys=directory.series_accounts)[billed]
        register, stretch, shared = overlaps(always, stretches)
        found.append(replace(shared, keys=series.ids[billed][register]))
        sources.append(holders[applying[winners[stretch]]])
    validity, kw = (
        Spans.concat(found),
        ints_of(terms["capacity"])[np.concatenate(sources)] / MILLION,
    )
    order = np.lexsort((validity.starts_us, validity.keys))
    return Capacities(validity[order], kw[order])
