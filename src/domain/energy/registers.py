"""Register choice: of all that a location reports, the intervals that billing adds up."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, Mask, bounds_of, changes, ints_of, unroll
from domain.obis import Direction
from domain.quantities import scale
from domain.runs import NO_RUNS, Cells, Runs
from domain.series import Series
from domain.spans import Spans, order_of, overlaps, uncovered
from domain.vocabulary import WORST_BILLABLE, Quality

MAX_WIDENINGS = 2
"""How often a reader follows `periods_to_read`."""


def choose_registers(in_force: Runs, series: Series, mark: int = 0) -> Runs:
    """The billable intervals of the best source at each moment, in order.

    `series` is sorted by id and holds registers of one direction. Where better sources cover
    only part of an interval, the rest of its time gets the rest of its amount, with `mark`
    among its findings.
    """
    return choose_among(in_force.billable(), series, mark)


def choose_among(runs: Runs, series: Series, mark: int = 0) -> Runs:
    """The same choice, whatever the qualities."""
    accounts = series.accounts
    levels = _levels(accounts, series.register_ranks)
    if not levels.any():
        return runs
    run_levels = levels[series.index_of(runs.series_ids)]

    def by_account(some: Runs) -> Runs:
        return replace(some, series_ids=accounts[series.index_of(some.series_ids)])

    chosen = runs[run_levels == 0]
    for level in range(1, int(levels.max()) + 1):
        candidates, better = runs[run_levels == level], by_account(chosen)
        touched = by_account(candidates).touching(better.spans.union())
        outranked = candidates.where(touched)
        rest = _remainders(outranked, by_account(outranked).series_ids, better)
        rest = rest.with_findings(rest.cells.findings | np.uint16(mark))
        chosen = Runs.concat([chosen, candidates.where(~touched), rest])
    return chosen.in_order()


def lacking_a_tariff(in_force: Runs, chosen: Runs, series: Series) -> Spans:
    """By series, the time for which it was chosen although its register misses another tariff.

    That tariff's value is not billable, or only another register has the tariff.
    """
    registers = _registers(series)
    shared = np.bincount(registers)[registers] > 1
    if not (shared.any() or series.tariffs.any()):
        return NO_RUNS.spans

    def by_register(runs: Runs) -> Spans:
        return replace(runs.spans, keys=registers[series.index_of(runs.series_ids)])

    tariffs = in_force[shared[series.index_of(in_force.series_ids)]].packed()
    unusable = tariffs.where(tariffs.cells.qualities > WORST_BILLABLE)
    missed = by_register(unusable) + _reported_elsewhere(in_force, series, registers)
    holders, _, lacking = overlaps(by_register(chosen), missed.union())
    return replace(lacking, keys=chosen.series_ids[holders])


def _reported_elsewhere(in_force: Runs, series: Series, registers: Ints) -> Spans:
    """By register, the time for which another register counts a tariff that it does not have."""
    members = pa.table(
        {"account": series.accounts, "register": registers, "tariff": series.tariffs}
    ).append_column("id", pa.array(series.ids))
    members = members.filter(pc.field("tariff") > 0)
    own = members.select(["register", "tariff"])
    pairs = members.select(["account", "register"]).join(
        members.drop_columns("register"), "account"
    )
    pairs = pairs.join(own, own.column_names, join_type="left anti")
    if not len(pairs):
        return NO_RUNS.spans
    counting = in_force[np.isin(in_force.series_ids, ints_of(pairs["id"]))].billable().packed()
    spans = counting.where(counting.cells.values != 0).spans.union()
    return _lent(spans, ints_of(pairs["id"]), ints_of(pairs["register"]))


def _lent(spans: Spans, lenders: Ints, borrowers: Ints) -> Spans:
    """The spans of each lender, under its borrower's key. They are sorted by key."""
    firsts, stops = (np.searchsorted(spans.keys, lenders, side) for side in ("left", "right"))
    pair, nth = unroll(stops - firsts)
    return replace(spans[firsts[pair] + nth], keys=borrowers[pair])


def periods_to_read(in_force: Runs, series: Series, windows: Spans) -> Spans | None:
    """The series' windows, widened to all that their location's runs cover; None if they do."""
    # A gas factor can hold for years, and no other register bears on it.
    outgrown = in_force.outgrown(windows)
    outgrown = outgrown[series.billed[series.index_of(outgrown.keys)]]
    locations = series.locations
    outgrown = outgrown[np.bincount(locations)[locations[series.index_of(outgrown.keys)]] > 1]
    if not len(outgrown):
        return None
    spans = windows + outgrown
    hulls = replace(spans, keys=locations[series.index_of(spans.keys)]).hulls()
    return replace(hulls[locations], keys=series.ids)


def covered_otherwise(billable: Spans, series: Series) -> Spans:
    """For each series, the time for which another register could be billed in its place."""
    accounts = _directed_accounts(series)
    members = pa.table({"account": accounts, "rank": series.register_ranks, "id": series.ids})
    members = members.filter((np.bincount(accounts)[accounts] > 1) & (accounts % 3 > 0))
    pairs = members.join(members, "account", right_suffix="_rival")
    pairs = pairs.filter(pc.field("rank") != pc.field("rank_rival"))
    return _lent(billable, ints_of(pairs["id_rival"]), ints_of(pairs["id"]))


def taking_turns(billable: Spans, series: Series) -> Mask:
    """Mark the tariffs that mostly report only in their own hours, and not zeros in the others'.

    `billable` is disjoint. Such a tariff's silence is no gap.
    """
    registers = _registers(series)
    apart = replace(billable, keys=registers[series.index_of(billable.keys)])
    reporting = registers[series.index_of(np.unique(billable.keys))]
    apart_us, together_us = (
        np.bincount(spans.keys, spans.ends_us - spans.starts_us, len(series))
        for spans in (apart, apart.union())
    )
    several = np.bincount(reporting, minlength=len(series)) > 1
    return np.asarray((several & (apart_us < 1.5 * together_us))[registers])


def _registers(series: Series) -> Ints:
    """A number that only the tariffs of one register share."""
    pairs = np.stack([_directed_accounts(series), series.register_ranks], axis=1)
    return np.unique(pairs, axis=0, return_inverse=True)[1]


def _directed_accounts(series: Series) -> Ints:
    directions = [series.billed_as(direction) for direction in Direction]
    return np.asarray(3 * series.accounts + np.select(directions, [1, 2], 0))


def _levels(accounts: Ints, ranks: Ints) -> Ints:
    """How many better ranks each series has in its account, a location's one Sparte."""
    order = np.lexsort((ranks, accounts))
    distinct = np.cumsum(changes(accounts[order], ranks[order]))
    account_firsts = np.maximum.accumulate(np.where(changes(accounts[order]), distinct, 0))
    levels = np.empty(len(order), np.int64)
    levels[order] = distinct - account_firsts
    return levels


def _remainders(outranked: Runs, accounts: Ints, better: Runs) -> Runs:
    """What `outranked` states beyond `better`, spread over the time that `better` leaves open."""
    _, open_time = uncovered(Spans(accounts, outranked.starts_us, outranked.ends_us), better.spans)
    if not len(open_time):
        return NO_RUNS
    affected = np.isin(accounts, open_time.keys)
    amounts, periods = _amounts(outranked[affected], accounts[affected])
    better = better[np.isin(better.series_ids, open_time.keys)].singles().packed()

    intervals, within, shared = overlaps(better.spans, periods)
    shares, steps_us = better.cells.values[intervals], better.steps_us[intervals]
    shared_us = shared.ends_us - shared.starts_us
    cut = shared_us < steps_us
    shares[cut] = scale(shares[cut], shared_us[cut], steps_us[cut])
    rests = amounts.cells.values.copy()
    np.subtract.at(rests, within, shares)

    owners, gaps = uncovered(periods, better.spans)
    lengths_us = gaps.ends_us - gaps.starts_us
    cells = amounts.cells[owners]
    qualities = np.maximum(cells.qualities, np.uint8(Quality.CALCULATED))
    return replace(
        amounts[owners],
        starts_us=gaps.starts_us,
        steps_us=lengths_us,
        first_cells=np.arange(len(owners)),
        cells=Cells(_spread(rests, owners, lengths_us), qualities, cells.findings),
    )


def _amounts(runs: Runs, accounts: Ints) -> tuple[Runs, Spans]:
    """Tariffs that overlap, added into one interval of the first of them, and its period."""
    singles = runs.singles()
    spans = Spans(np.repeat(accounts, runs.counts), singles.starts_us, singles.ends_us)
    order = order_of(spans.keys, spans.starts_us)
    singles, spans = singles[order].packed(), spans[order]
    heads = ~spans.overlapping()
    firsts = np.flatnonzero(heads)
    cells = Cells(
        np.add.reduceat(singles.cells.values, firsts),
        np.maximum.reduceat(singles.cells.qualities, firsts),
        np.bitwise_or.reduceat(singles.cells.findings, firsts),
    )
    amounts = replace(singles[firsts], first_cells=np.arange(len(firsts)), cells=cells)
    return amounts, spans.merged(heads)


def _spread(totals: Ints, owners: Ints, weights: Ints) -> Ints:
    """Share each total among its owner's rows. Rounding running sums makes the shares add up."""
    bounds = bounds_of(changes(owners))
    sizes = np.diff(bounds)
    running = np.cumsum(weights)
    running -= np.repeat((running - weights)[bounds[:-1]], sizes)
    whole = np.repeat(running[bounds[1:] - 1], sizes)
    return scale(totals[owners], running, whole) - scale(totals[owners], running - weights, whole)
