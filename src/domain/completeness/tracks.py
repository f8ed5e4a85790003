"""Completeness is judged by *track*: one direction of one account. Tracks key all spans here."""

from dataclasses import replace

import numpy as np

from domain.arrays import Ints
from domain.obis import Direction
from domain.spans import Spans, overlaps, uncovered

DIRECTIONS = list(Direction)


def tracks_of(accounts: Ints, directions: Ints | int) -> Ints:
    """A direction is given by its place in `DIRECTIONS`."""
    return accounts * len(DIRECTIONS) + directions


def accounts_of(tracks: Ints) -> Ints:
    return tracks // len(DIRECTIONS)


def directions_of(tracks: Ints) -> Ints:
    return tracks % len(DIRECTIONS)


def on_track(by_account: Spans, direction: Direction) -> Spans:
    return replace(by_account, keys=tracks_of(by_account.keys, DIRECTIONS.index(direction)))


def within(spans: Spans, disjoint: Spans) -> Spans:
    return overlaps(spans, disjoint)[2]


def outside(disjoint: Spans, covers: Spans) -> Spans:
    return uncovered(disjoint, covers)[1]


def durations_us(spans: Spans, key_count: int) -> Ints:
    totals_us = np.zeros(key_count, np.int64)
    np.add.at(totals_us, spans.keys, spans.ends_us - spans.starts_us)
    return totals_us
