"""For which time each track should have values."""

from dataclasses import replace
from datetime import date

import numpy as np

from domain.arrays import Ints, Mask, ints_of, mask_of
from domain.cadence import nominal_us
from domain.calendar import DAY_US, HOUR_US, LATEST_US
from domain.completeness.evidence import Evidence
from domain.completeness.tracks import (
    DIRECTIONS,
    accounts_of,
    directions_of,
    on_track,
    outside,
    within,
)
from domain.master_data.directory import Directory
from domain.obis import Direction
from domain.settlement.periods import Period
from domain.spans import Spans, overlaps

_LONGEST_US = {DAY_US: DAY_US + HOUR_US, 30 * DAY_US: 31 * DAY_US, 365 * DAY_US: 366 * DAY_US}


def expected_time(
    directory: Directory, asked: Mask, evidence: Evidence, since: date, *, is_portfolio: bool
) -> Spans:
    """What master data says; without any, all time from the first value on.

    A portfolio misses nothing twice: not a MeLo beside its MaLo, and not a virtual meter beside
    its sources, unless they have master data of their own.
    """
    accounts = directory.accounts
    watched = replace(
        Period.of_days(since, since).windows(accounts), ends_us=np.full(len(accounts), LATEST_US)
    )[asked & ~accounts.erased]
    begun = (evidence.covered + evidence.unusable).hulls()
    begun = replace(begun, ends_us=np.full(len(begun), LATEST_US))
    found = []
    for place, direction in enumerate(DIRECTIONS):
        own = begun[directions_of(begun.keys) == place]
        own = replace(own, keys=accounts_of(own.keys))
        spans = _by_terms(directory, direction, own) + _by_values(
            directory, direction, own, is_portfolio=is_portfolio
        )
        spans = within(spans.union(), watched)
        if is_portfolio:
            spans = outside(spans, directory.lent(direction))
        found.append(on_track(spans, direction))
    return Spans.concat(found).union()


def first_ends_us(directory: Directory, spans: Spans, own_cadences_us: Ints) -> Ints:
    """When the first interval of each span is over, at the latest."""
    openings = Spans(accounts_of(spans.keys), spans.starts_us, spans.starts_us + 1)
    stated_us = np.zeros(len(spans), np.int64)
    for place, direction in enumerate(DIRECTIONS):
        term_spans, terms = directory.terms_in(direction)
        own = np.flatnonzero(directions_of(spans.keys) == place)
        holders, places, _ = overlaps(openings[own], term_spans)
        stated_us[own[holders]] = ints_of(terms["cadence_secs"].fill_null(0))[places] * 1_000_000
    steps_us = nominal_us(np.where(stated_us > 0, stated_us, own_cadences_us[spans.keys]))
    for nominal_step_us, longest_us in _LONGEST_US.items():
        steps_us[steps_us == nominal_step_us] = longest_us
    return np.asarray(np.minimum(spans.starts_us + steps_us, spans.ends_us))


def _by_terms(directory: Directory, direction: Direction, begun: Spans) -> Spans:
    """A direction that master data does not promise, such as a later PV, begins with its values."""
    spans, terms = directory.terms_in(direction)
    imports = directory.serving(Direction.IMPORT)[spans.keys]
    implied = imports if direction is Direction.IMPORT else ~imports
    promised = spans[implied | mask_of(terms["direction"].is_valid())]
    return promised + within(directory.service(direction), begun)


def _by_values(
    directory: Directory, direction: Direction, begun: Spans, *, is_portfolio: bool
) -> Spans:
    undated = begun[~np.isin(begun.keys, directory.term_spans.keys)]
    virtual = np.isin(undated.keys, directory.formula_spans.keys)
    if is_portfolio:
        return undated[~virtual & ~np.isin(undated.keys, directory.all_links.melos)]
    return undated[~virtual] + within(directory.formulas_in(direction), undated[virtual])
