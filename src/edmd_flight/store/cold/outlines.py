"""A row group's outline: its runs without their cells, kept in the file's footer.

The series, part, start and end of every row follow from it, so a reader need not decode those
four columns, which is half of its work. They are still written, for other engines.
"""

import base64
import zlib
from collections.abc import Sequence

import numpy as np

from domain.arrays import Ints, offsets_of
from domain.claim_rows import runs_of
from domain.runs import Cells, Runs

MAX_RUNS = 2048
"""With more, an outline would cost more room than it saves time."""


def outline_of(packed: Runs) -> str | None:
    series_ids, part_ids = (
        np.repeat(ids, packed.counts) for ids in (packed.series_ids, packed.part_ids)
    )
    runs = runs_of(series_ids, part_ids, *packed.interval_bounds_us(), packed.cells)
    if len(runs) > MAX_RUNS:
        return None
    columns = np.array([runs.series_ids, runs.part_ids, runs.starts_us, runs.steps_us, runs.counts])
    rises = np.diff(columns, prepend=0).astype("<i8")
    return base64.b64encode(zlib.compress(rises.tobytes())).decode()


def runs_from(outlines: Sequence[str], cells: Cells) -> Runs:
    """The runs of some row groups, whose cells follow each other."""
    columns = np.concatenate([_columns_of(outline) for outline in outlines], axis=1)
    series_ids, part_ids, starts_us, steps_us, counts = columns
    offsets = offsets_of(counts)
    if offsets[-1] != len(cells):
        raise ValueError("the outline is not that of these cells")
    return Runs(series_ids, part_ids, starts_us, steps_us, counts, offsets[:-1], cells)


def _columns_of(outline: str) -> Ints:
    rises = np.frombuffer(zlib.decompress(base64.b64decode(outline)), "<i8")
    return rises.reshape(5, -1).cumsum(axis=1)
