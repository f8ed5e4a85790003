"""Lets a scan read virtual meters as if each were an unlabelled series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from domain.arrays import Ints
from domain.energy.formulas import Definition
from domain.energy.marks import REMAINDER, SPREAD
from domain.energy.sheet import VIRTUAL
from domain.export import Rows
from domain.obis import UNLABELLED, Direction
from domain.runs import Runs
from domain.series import Series
from domain.spans import Spans
from domain.vocabulary import SeriesKind, Source
from edmd_flight.app.energy.book import SLOT_WEIGHT, Book
from edmd_flight.app.use_case import Context
from edmd_flight.store.in_force import Sizes, estimate_sizes

FIRST_VIRTUAL_ID = 2**48
"""Above every stored series' id, and below every instant at which a formula was recorded."""


@dataclass(frozen=True)
class VirtualSeries:
    book: Book
    series: Series
    """One for each virtual meter and direction, sorted by id."""
    accounts: Ints
    directions: list[Direction]

    @classmethod
    def of(
        cls,
        context: Context,
        definitions: Sequence[Definition],
        direction: Direction | None,
        as_of_us: int,
    ) -> Self | None:
        """None if the caller sees none of them in this direction."""
        # No two virtual meters are recorded at one instant. That makes an id which is the same
        # in every request with this `as_of`, as the tickets of a partitioned read need.
        ids = {
            (formula.malo_id, formula.sparte, formula.direction): 2 * one.recorded_us
            + (formula.direction is Direction.EXPORT)
            for one in definitions
            if context.caller.sparte in (None, (formula := one.formula).sparte)
            and direction in (None, formula.direction)
        }
        if not ids:
            return None
        names, spartes, directions = zip(*sorted(ids, key=ids.__getitem__), strict=True)
        series = Series(
            np.array(sorted(ids.values())),
            pa.array(names),
            pa.repeat(UNLABELLED, len(ids)),
            np.array(spartes, np.uint8),
        )
        book = Book.open(context, series.malo_ids, as_of_us)
        accounts = book.directory.find(series.malo_ids, series.spartes)
        return cls(book, series, accounts, list(directions))

    def sizes(self, windows: Spans) -> Sizes:
        """Each is taken to have as many intervals as the largest of all their sources."""
        context, sources = self.book.context, self.book.directory.series
        needed = sources.windows(int(windows.starts_us.min()), int(windows.ends_us.max()))
        with context.reading() as tx:
            sizes = estimate_sizes(tx, context.warehouse, SeriesKind.BILLING, needed)
        hot, cold = (
            np.full(len(windows), intervals.max(initial=0))
            for intervals in (sizes.hot_intervals, sizes.cold_intervals)
        )
        return Sizes(hot, (hot + cold) // SLOT_WEIGHT, cold)

    def read(self, windows: Spans) -> Rows:
        """The values that start in the windows, which are keyed by the ids of some series."""
        places = self.series.index_of(windows.keys)
        found = []
        for direction in Direction:
            wanted = np.array([self.directions[place] is direction for place in places])
            if wanted.any():
                found.append(self._calculated(windows[wanted], direction))
        runs = Runs.concat(found).in_order()
        own = windows[np.searchsorted(windows.keys, runs.series_ids)]
        runs = runs.starting_within(own.starts_us, own.ends_us)
        public = runs.cells.findings & ~np.uint16(REMAINDER | SPREAD)
        return Rows(runs.with_findings(public), self.series, self._provenance)

    def _calculated(self, windows: Spans, direction: Direction) -> Runs:
        accounts = self.accounts[self.series.index_of(windows.keys)]
        order = np.argsort(accounts)
        sheet = self.book.read_whole(replace(windows, keys=accounts)[order], [direction])
        energy = sheet.energy(direction)
        runs = energy.runs[energy.origin_series_ids[energy.runs.part_ids] == VIRTUAL]
        series_ids = windows.keys[order][np.searchsorted(accounts[order], runs.series_ids)]
        return replace(runs, series_ids=series_ids, part_ids=np.full(len(runs), VIRTUAL))

    @property
    def _provenance(self) -> pa.Table:
        return pa.table(
            {
                "part_id": [VIRTUAL],
                "recorded_us": [self.book.as_of_us],
                "pid": pa.array([0], pa.int32()),
                "source": [Source.VIRTUAL.value],
                "sender_mp_id": pa.nulls(1, pa.string()),
                "allocation_version": ["INITIAL"],
                "delivery_id": [""],
            }
        )
