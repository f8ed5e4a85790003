"""The register state of a completed reading order becomes a manual reading."""

import hashlib
from collections.abc import Mapping
from decimal import Decimal

import pyarrow as pa

from domain.export import INSTANT
from domain.gauges.vocabulary import GaugeUnit, ReadingSource
from domain.vocabulary import Sparte
from edmd_flight.app.gauges.located_states import stage_register_states
from edmd_flight.app.gauges.operation import Operation
from edmd_flight.app.gauges.spartes import likely_spartes
from edmd_flight.app.orders.models import ReadingOrder
from edmd_flight.app.use_case import Context
from edmd_flight.store import master_data
from edmd_flight.store.database import Transaction
from edmd_flight.store.gauges.definitions import find_gauges


def stage_order_state(
    context: Context,
    tx: Transaction,
    order: ReadingOrder,
    states: Mapping[GaugeUnit, Decimal | None],
    read_us: int,
) -> Operation:
    """Of a state in kWh and one in m³, it takes the one that such a meter's display shows."""
    malo_id = _measured_at(tx, order, read_us)
    given = [unit for unit, state in states.items() if state is not None]
    sparte = likely_spartes(tx, malo_id, given[0])[0] if order.sparte is None else order.sparte
    shown = GaugeUnit.M3 if sparte in (Sparte.GAS, Sparte.WASSER) else GaugeUnit.KWH
    unit = shown if shown in given else given[0]
    row = {
        "malo_id": [malo_id],
        "sparte": [int(sparte)],
        "read_at": pa.array([read_us], INSTANT),
        "value": [states[unit]],
        "unit": [unit.symbol],
        "source": [ReadingSource.MANUAL.name],
    }
    if order.melo_id and order.melo_id != malo_id:
        row["meter_number"] = [_meter_at(order.melo_id)]
    return stage_register_states(context, tx, pa.table(row))


def _measured_at(tx: Transaction, order: ReadingOrder, read_us: int) -> str:
    """The location whose gauge gets the state, so that all of one meter's states meet."""

    def has_gauge(location: str) -> bool:
        """One that is billed."""
        return bool(find_gauges(tx, None, malo_ids=pa.array([location])).channels.any())

    if order.melo_id is not None and has_gauge(order.melo_id):
        return order.melo_id
    terms = master_data.find_terms(tx, pa.array([order.malo_id]), master_data.LATEST).to_pylist()
    current = [term for term in terms if term["from_us"] <= read_us <= term["to_us"]]
    melo_ids = {melo_id for term in current or terms for melo_id in term["melo_ids"]}
    if len(melo_ids) == 1 and order.melo_id in (None, *melo_ids):
        return order.malo_id if has_gauge(order.malo_id) else str(melo_ids.pop())
    # A MeLo that is not known otherwise would be billed as a location of its own.
    is_linked = any(order.melo_id in term["melo_ids"] for term in terms)
    return order.melo_id if order.melo_id and is_linked else order.malo_id


def _meter_at(melo_id: str) -> str:
    """Keeps two MeLos' states on one gauge apart. It is too short to identify a location."""
    return f"MELO {hashlib.sha256(melo_id.encode()).hexdigest()[:6]}"
