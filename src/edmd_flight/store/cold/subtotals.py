"""Reads the subtotals in the footers of `meter_reads`, for the series that they speak for."""

from dataclasses import fields

import numpy as np

from domain.settlement.subtotals import Subtotals
from domain.spans import Spans
from edmd_flight.store.cold import index
from edmd_flight.store.cold.footers import read_footer
from edmd_flight.store.cold.packing import from_text
from edmd_flight.store.cold.tables import Table
from edmd_flight.store.cold.warehouse import Warehouse
from edmd_flight.store.database import Transaction


def read_subtotals(
    tx: Transaction, warehouse: Warehouse, windows: Spans, as_of_us: int
) -> Subtotals:
    """A series that has any here has no other billable value in force in its window.

    There is one window a series, in order.
    """
    files = [file for file in index.find_files(tx, windows) if file.table_name is Table.IN_FORCE]
    found = []
    for file in files:
        if not len(wanted := file.within(windows)):
            continue
        if (text := read_footer(warehouse, file).subtotals) is None:
            windows = windows[~np.isin(windows.keys, wanted.keys)]
            continue
        subtotals = Subtotals(*from_text(text, len(fields(Subtotals))))
        found.append(subtotals[np.isin(subtotals.keys, wanted.keys)])
    if found:
        windows = windows[index.settled_series(tx, windows.keys, as_of_us, windows.ends_us)[0]]
    return Subtotals.concat(found).making_up(windows)
