"""Finds the capacities that master data gives some series, for V04."""

from collections.abc import Mapping

from domain.master_data.capacities import capacities_of, with_configured
from domain.series import Series
from domain.validation.spikes import NO_CAPACITIES, Capacities
from domain.validation.thresholds import Thresholds
from domain.vocabulary import Sparte
from edmd_flight.store import master_data
from edmd_flight.store.database import Transaction

MANY_SERIES = 20_000
"""For so many, reading all master data is quicker than looking theirs up."""


def find_capacities(
    tx: Transaction, series: Series, as_of_us: int = master_data.LATEST
) -> Capacities:
    if len(series) >= MANY_SERIES:
        return capacities_of(series, master_data.find_terms(tx, None, as_of_us))
    return capacities_of(series, master_data.find_terms_around(tx, series.malo_ids, as_of_us))


def capacities_in_force(
    tx: Transaction, series: Series, thresholds: Mapping[Sparte, Thresholds], as_of_us: int
) -> Capacities:
    """Those of master data, and at other times the configured ones."""
    is_stated = master_data.has_any_capacity(tx)
    stated = find_capacities(tx, series, as_of_us) if is_stated else NO_CAPACITIES
    return with_configured(stated, series, thresholds)
