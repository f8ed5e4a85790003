"""A sheet: everything that some accounts' figures for one period are drawn from."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from domain.arrays import Ints, Mask
from domain.energy.registers import choose_registers, lacking_a_tariff
from domain.energy.sharing import REMAINDER, SPREAD, apportion, clip, flatten
from domain.master_data.directory import Directory
from domain.obis import Direction
from domain.runs import NO_RUNS, Runs
from domain.series import Series
from domain.spans import Spans, order_of, overlaps, uncovered

VIRTUAL = -1
"""The series and the part of a value that a formula gave."""


@dataclass(frozen=True)
class Energy:
    """The energy that billing adds up, in one direction."""

    runs: Runs
    """Keyed by account, in no order. Tariffs and MeLos overlap. Part ids index the origins."""
    covered: Spans
    """The time for which nothing is missing. Keyed by account, and disjoint."""
    origin_series_ids: Ints
    origin_part_ids: Ints


@dataclass(frozen=True)
class Sheet:
    directory: Directory
    windows: Spans
    """One for each account that is asked about. Values are right within these, and only there."""
    series: Series
    """Those of the accounts and of their MeLos, sorted by id."""
    in_force: Runs
    """V03 and V04 stand only on values that are neither corrected nor accepted."""
    provenance: pa.Table
    is_portfolio: bool
    """Then nothing counts twice: a MeLo counts only while it serves no MaLo, and a virtual meter
    only while it has master data."""
    calculated: dict[Direction, Runs] = field(default_factory=dict)
    """What the accounts' formulas give."""

    def energy(self, direction: Direction, registers: Mask | None = None) -> Energy:
        """At each moment an account's own registers; else its formula; else its MeLos' sum.

        `registers` marks the series to choose among, and then formulas are left out.
        """
        wanted = self.series.billed_as(direction) & (True if registers is None else registers)
        values, series = self.of_series(wanted), self.series[wanted]
        chosen = choose_registers(values, series, REMAINDER | SPREAD)
        partial = lacking_a_tariff(values, chosen, series)
        return self.gather(chosen, direction, partial, with_formulas=registers is None)

    def gather(
        self,
        values: Runs,
        direction: Direction,
        partial: Spans = NO_RUNS.spans,
        *,
        with_formulas: bool = False,
    ) -> Energy:
        """Credit any of the series' values to the accounts that are asked about.

        In the `partial` times of a series its values count, but leave a gap.
        """
        partial = replace(partial, keys=self.directory.accounts_of(partial.keys))
        accounts = self.directory.accounts_of(values.series_ids)
        numbered = replace(values, series_ids=accounts, part_ids=np.arange(len(values)))
        own = numbered[np.isin(accounts, self.windows.keys)]
        if self.is_portfolio and len(lent := self._lent(direction)):
            own = clip(own, uncovered(own.spans.hulls(), lent)[1])
        calculated = self.calculated.get(direction, NO_RUNS) if with_formulas else NO_RUNS
        if len(calculated):
            calculated = clip(calculated, uncovered(calculated.spans.hulls(), own.spans)[1])
            calculated = replace(calculated, part_ids=np.full(len(calculated), len(values)))
        borrowed, complete = self._from_melos(numbered, partial, own.spans, direction)
        return Energy(
            Runs.concat([own, calculated, borrowed]),
            Spans.concat([_covered(own, partial), calculated.spans, complete]).union(),
            np.append(values.series_ids, VIRTUAL),
            np.append(values.part_ids, VIRTUAL),
        )

    def complete(self, direction: Direction) -> Runs:
        """In order and disjoint. Where one of a location's MeLos is missing, so is the location."""
        energy = self.energy(direction)
        return clip(flatten(energy.runs), energy.covered).in_order()

    def of_series(self, marked: Mask) -> Runs:
        """The values in force of the marked series."""
        runs = self.in_force
        return runs if marked.all() else runs[marked[self.series.index_of(runs.series_ids)]]

    def listed(self, energy: Energy, direction: Direction) -> Spans:
        """The windows of the accounts that get a row: those that have a value, or should."""
        directory, windows = self.directory, self.windows
        expected = directory.serving(direction)[windows.keys]
        expected &= np.isin(windows.keys, self.counted(direction).keys)
        expected &= ~directory.accounts[windows.keys].erased
        in_term = _touched(windows, directory.service(direction))
        dated = np.isin(windows.keys, directory.term_spans.keys)
        if self.is_portfolio:
            # Outside the time in which it serves a MaLo, a meter may well not be fitted.
            dated |= np.isin(windows.keys, directory.all_links.melos)
        expected &= in_term | ~dated
        virtual = np.isin(windows.keys, directory.formula_spans.keys)
        counts = in_term if self.is_portfolio else _touched(windows, directory.formula_spans)
        return windows[(expected & (counts | ~virtual)) | _touched(windows, energy.runs.spans)]

    def counted(self, direction: Direction) -> Spans:
        """The windows, less the time in which a portfolio counts a MeLo under its MaLo."""
        windows = self.windows
        return uncovered(windows, self._lent(direction))[1] if self.is_portfolio else windows

    def listed_time(self, energy: Energy, direction: Direction) -> Spans:
        """What is `counted` of the windows that are `listed`."""
        return overlaps(self.counted(direction), self.listed(energy, direction))[2]

    def _lent(self, direction: Direction) -> Spans:
        """The times for which accounts that are asked about count under another."""
        lent = self.directory.lent(direction)
        return lent[np.isin(lent.keys, self.windows.keys)]

    def _from_melos(
        self, values: Runs, partial: Spans, own: Spans, direction: Direction
    ) -> tuple[Runs, Spans]:
        """Their values under the MaLos' accounts, and the time for which every MeLo has one."""
        links = self.directory.links(direction)
        links = links[np.isin(links.owners.keys, self.windows.keys)]
        # A MeLo with no register in this direction is not missing in it.
        links = links[self.directory.serving_as_melo(direction)[links.melos]]
        if not len(links.melos):
            return NO_RUNS, NO_RUNS.spans
        otherwise = (own + self.directory.formulas_in(direction)).union()
        taken, _, shared = overlaps(links.owners, otherwise)
        by_link = replace(links.owners, keys=np.arange(len(links.melos)))
        _, needed = uncovered(by_link, replace(shared, keys=taken))
        needed = needed[order_of(links.melos[needed.keys], needed.starts_us)]
        by_melo, owners = (
            replace(needed, keys=links.melos[needed.keys]),
            links.owners.keys[needed.keys],
        )
        pieces = apportion(values, by_melo)
        lacking, gaps = uncovered(by_melo, _covered(values, partial))
        _, complete = uncovered(
            replace(needed, keys=owners).union(), replace(gaps, keys=owners[lacking])
        )
        return replace(pieces, series_ids=owners[pieces.series_ids]), complete


def _covered(runs: Runs, partial: Spans) -> Spans:
    stated = runs.spans[runs.cells.findings[runs.first_cells] & REMAINDER == 0]
    return uncovered(stated.union(), partial)[1] if len(partial) else stated


def _touched(windows: Spans, spans: Spans) -> Mask:
    return np.bincount(overlaps(spans, windows)[1], minlength=len(windows)) > 0
