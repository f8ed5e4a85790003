"""Finds a new gauge's Sparte where nobody states it."""

import pyarrow as pa

from domain.gauges.gauges import can_count, usual_sparte
from domain.gauges.vocabulary import GaugeUnit
from domain.vocabulary import SeriesKind, Sparte
from edmd_flight.store import master_data, registry
from edmd_flight.store.database import Transaction
from edmd_flight.store.gauges.definitions import find_gauges


def likely_spartes(tx: Transaction, malo_id: str, unit: GaugeUnit) -> list[Sparte]:
    """Those of the location's gauges, series and master data that suit the unit, or the usual."""
    location = pa.array([malo_id])
    known = {
        *find_gauges(tx, None, malo_ids=location).spartes.tolist(),
        *registry.find_series(tx, SeriesKind.BILLING, location).spartes.tolist(),
        *master_data.find_terms(tx, location, master_data.LATEST)["sparte"].to_pylist(),
    }
    fitting = [sparte for sparte in Sparte if sparte in known and can_count(sparte, unit)]
    return fitting or [usual_sparte(unit)]
