"""Tells which stored values are in doubt. Bills, validations and acceptances all ask here."""

import numpy as np

from domain.calendar import DAY_US
from domain.runs import Runs
from domain.series import Series
from domain.spans import Spans
from domain.validation.digests import whole_days
from domain.validation.norms import norms_of
from domain.validation.rules import with_stored_findings
from domain.vocabulary import DOUBTS, SeriesKind
from edmd_flight.app.capacities import capacities_in_force
from edmd_flight.app.use_case import Context
from edmd_flight.store import acceptances, deliveries, registry
from edmd_flight.store.claims import View
from edmd_flight.store.database import Transaction
from edmd_flight.store.in_force import read_in_force
from edmd_flight.store.plausibility.checkpoints import Checkpoints
from edmd_flight.store.plausibility.judge import Judge
from edmd_flight.store.plausibility.values import ValueReader


def open_judge(
    context: Context,
    tx: Transaction,
    series: Series,
    as_of_us: int,
    registers: Series | None = None,
) -> Judge:
    """`registers` hold at least the export series of the same locations, if the caller has them."""
    if registers is None:
        registers = registry.find_series(tx, SeriesKind.BILLING, series.malo_ids.unique())
        registers = registers[registers.ids < deliveries.series_count(tx, as_of_us)]
    thresholds = context.config.quality.thresholds
    norms, rules = norms_of(series, registers, thresholds)
    return Judge(
        ValueReader(tx, context.warehouse, series, norms, as_of_us),
        Checkpoints.open(tx, as_of_us),
        rules,
        capacities_in_force(tx, series, thresholds, as_of_us),
    )


def read_judged(
    context: Context, tx: Transaction, series: Series, windows: Spans, as_of_us: int
) -> Runs:
    """The values in force in the series' windows, packed, with V03 and V04 on those in doubt."""
    days = whole_days(windows, series)
    claims, runs = read_in_force(tx, context.warehouse, SeriesKind.BILLING, days, View(as_of_us))
    judged = open_judge(context, tx, series, as_of_us).with_doubts(runs, claims, days)
    return judged.overlapping(windows).packed()


def revalidate(
    context: Context, tx: Transaction, series: Series, from_us: int, to_us: int, as_of_us: int
) -> Runs:
    """The values in force that start in the range, packed, with all findings at that instant.

    A day on either side is validated too, so that no finding depends on where the range was cut.
    """
    runs = read_judged(
        context, tx, series, series.windows(from_us - DAY_US, to_us + DAY_US), as_of_us
    )
    runs = with_stored_findings(runs, series, context.config.quality.thresholds, as_of_us)
    return runs.starting_within(from_us, to_us).packed()


def doubted_or_accepted(
    context: Context, tx: Transaction, series: Series, from_us: int, to_us: int, as_of_us: int
) -> Runs:
    """A run for each value that starts in the range and is in doubt, or was accepted as such."""
    windows = series.windows(from_us, to_us)
    runs = (
        read_judged(context, tx, series, windows, as_of_us).starting_within(from_us, to_us).packed()
    )
    accepted = acceptances.mark_accepted(runs, acceptances.find_acceptances(tx, windows, as_of_us))
    return runs.where(accepted | (runs.cells.findings & np.uint16(DOUBTS) != 0)).singles()
