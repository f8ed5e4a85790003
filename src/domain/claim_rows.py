"""Finds the runs in claims that are stored a row for each interval."""

import numpy as np

from domain.arrays import Bits, Ints
from domain.compiled import kernel
from domain.resolve import OVERRIDDEN
from domain.runs import Cells, Runs


def runs_of(series_ids: Ints, part_ids: Ints, froms_us: Ints, tos_us: Ints, cells: Cells) -> Runs:
    """Packed runs, as long as they can be. There is at least one row."""
    heads = _heads(series_ids, part_ids, froms_us, tos_us, cells.findings)
    return Runs(
        series_ids=series_ids[heads],
        part_ids=part_ids[heads],
        starts_us=froms_us[heads],
        steps_us=tos_us[heads] - froms_us[heads],
        counts=np.diff(heads, append=len(cells)),
        first_cells=heads,
        cells=cells,
    )


@kernel
def _heads(series_ids: Ints, part_ids: Ints, froms_us: Ints, tos_us: Ints, findings: Bits) -> Ints:
    heads = np.empty(len(froms_us), np.int64)
    heads[0], found = 0, 1
    for row in range(1, len(froms_us)):
        continues = (
            (series_ids[row] == series_ids[row - 1])
            & (part_ids[row] == part_ids[row - 1])
            & (froms_us[row] == tos_us[row - 1])
            & (tos_us[row] - froms_us[row] == tos_us[row - 1] - froms_us[row - 1])
            & ((findings[row] ^ findings[row - 1]) & OVERRIDDEN == 0)
        )
        if not continues:
            heads[found] = row
            found += 1
    return heads[:found].copy()
