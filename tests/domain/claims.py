"""Parts as plain data, and which of their claims are in force, by comparing each with each."""

from typing import NamedTuple

import numpy as np

from domain.arrangement import arrange, for_storage
from domain.resolve import NEVER_US, Parts
from domain.runs import Runs
from domain.vocabulary import Quality, Sparte
from tests.domain.plain import disjoint, ints, runs_of, some_intervals, unlabelled

SERIES = unlabelled(Sparte.STROM, Sparte.STROM)
NOW = NEVER_US - 1


class Part(NamedTuple):
    """Its place in a list of parts is both its id and the instant at which it was recorded."""

    rows: list
    version: int = 0
    substitute: bool = False
    withdrawn: int = NEVER_US


def stored(history):
    """The runs and parts that the store would hold."""
    runs = [
        for_storage(
            arrange(runs_of([row._replace(part=n) for row in part.rows]), SERIES),
            SERIES,
        )
        for n, part in enumerate(history)
    ]
    parts = Parts(
        ids=np.arange(len(history)),
        versions_us=ints(part.version for part in history),
        recorded_us=np.arange(len(history)),
        withdrawn_us=ints(part.withdrawn for part in history),
        substitutes=np.array([part.substitute for part in history], bool),
    )
    return Runs.concat(runs), parts


def plain_resolve(history, as_of=NOW):
    delivered, substitutes = [], []
    for n, part in enumerate(history):
        for place, row in enumerate(part.rows if n <= as_of < part.withdrawn else []):
            if part.substitute:
                substitutes.append((n, row._replace(part=n)))
            else:
                delivered.append(((part.version, n, place), row._replace(part=n)))
    real = _unbeaten(delivered)
    billable = [row for row in real if row.billable]
    filling = _unbeaten(
        [(n, row) for n, row in substitutes if not any(map(row.overlaps, billable))]
    )
    return sorted(filling + [row for row in real if not any(map(row.overlaps, filling))])


def _unbeaten(ranked):
    return [
        row
        for rank, row in ranked
        if not any(higher > rank and rival.overlaps(row) for higher, rival in ranked)
    ]


def some_history(rng, **crowding):
    history = []
    for n in range(rng.randint(1, 6)):
        rows, substitute = some_intervals(rng, runs=3, **crowding), rng.random() < 0.35
        if substitute:
            rows = [row._replace(quality=Quality.SUBSTITUTED) for row in disjoint(rows)]
        withdrawn = rng.randint(n - 1, n + 3) if rng.random() < 0.2 else NEVER_US
        history.append(Part(rows, rng.randrange(3), substitute, withdrawn))
    return history
