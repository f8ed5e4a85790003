"""Gas volumes follow their factors.

A delivery of factors holds its series' locks, which come after those of gauges. So it only queues
the change, and a job derives again.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import ints_of, mask_of
from domain.obis import GasFactor
from domain.vocabulary import Sparte
from edmd_flight.app.changes import Changes
from edmd_flight.app.gauges.operation import Operation
from edmd_flight.app.turns import take_turns
from edmd_flight.app.use_case import App, Context
from edmd_flight.store import registry
from edmd_flight.store.database import NO_TENANT, Transaction
from edmd_flight.store.gauges import backlog
from edmd_flight.store.gauges.definitions import find_gauges

CHANGES_AT_ONCE = 200
MOST_ROUNDS = 100


def queue_gas_factors(context: Context, tx: Transaction, changes: Changes) -> None:
    """Notes where the factors of a location that has a gas gauge may have changed."""
    series = changes.series
    if not series.gas.any():
        return
    holding = np.logical_or(*map(series.holding, GasFactor))
    if holding.any():
        gauges = find_gauges(tx, Sparte.GAS, malo_ids=series.malo_ids.filter(holding))
        holding &= mask_of(pc.is_in(series.malo_ids, gauges.malo_ids))
        backlog.queue(tx, changes.windows[holding])


def follow_gas_factors(app: App) -> None:
    """A background job. Each change is followed once, however many servers run it."""
    with app.database.snapshot(NO_TENANT) as tx:
        tenants = backlog.waiting_tenants(tx)
    take_turns(app, tenants, _follow_some, MOST_ROUNDS)


def _follow_some(context: Context) -> bool:
    with context.writing() as tx:
        changed = backlog.take(tx, CHANGES_AT_ONCE)
        factors = registry.series_by_id(tx, changed.keys)
        gauges = find_gauges(tx, Sparte.GAS, malo_ids=factors.malo_ids)
        if len(gauges):
            malo_ids = factors.malo_ids.take(factors.index_of(changed.keys))
            pairs = pa.table({"malo_id": malo_ids, "change": np.arange(len(changed))}).join(
                pa.table({"malo_id": gauges.malo_ids, "gauge": gauges.numbers}),
                "malo_id",
                join_type="inner",
            )
            operation = Operation.on(context, tx, gauges.ids)
            operation.derive_gauges(
                replace(changed[ints_of(pairs["change"])], keys=ints_of(pairs["gauge"]))
            )
            operation.finish("the gas factors changed", validate_only=False)
        tx.commit()
    return len(changed) == CHANGES_AT_ONCE
