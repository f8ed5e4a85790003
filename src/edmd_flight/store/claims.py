"""Reads all the claims that decide what is in force in given windows of time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from domain.resolve import REACH, Parts
from domain.runs import Runs
from domain.spans import Spans
from domain.vocabulary import SeriesKind
from edmd_flight.store import hot
from edmd_flight.store.database import Transaction
from edmd_flight.store.deliveries import read_parts


@dataclass(frozen=True)
class Claims:
    runs: Runs
    parts: Parts
    provenance: pa.Table
    """A row for each of the parts."""


def read_claims(tx: Transaction, kind: SeriesKind, windows: Spans) -> Claims:
    """Resolving these is right for every interval that overlaps its series' window.

    An interval that reaches over a window's edge can be hidden by one outside, so that window
    is widened and read again. Windows nearly always end where intervals do, and then one read
    is enough. There is one window a series, in order.
    """
    settled: list[Runs] = []
    for widenings_left in range(REACH, -1, -1):
        runs = hot.read_runs(tx, kind, windows).overlapping(windows)
        windows = runs.outgrown(windows)
        if not len(windows) or not widenings_left:
            settled.append(runs)
            break
        settled.append(runs[~np.isin(runs.series_ids, windows.keys)])
    runs = Runs.concat(settled)
    return Claims(runs, *read_parts(tx, runs.part_ids))
