"""Which values are in force at an instant, by the rules of docs/rules.md, stated plainly.

It takes every value from what the clients sent. From the server it takes only the instant at which
each write was recorded. All intervals begin and end on quarter-hours.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import inf

QUARTER_SECS = 900
NOT_BILLABLE = ("FAULTY", "UNKNOWN")


@dataclass(frozen=True)
class Claim:
    start: int
    end: int
    value: int
    quality: str
    label: str
    version_us: int
    recorded_us: int
    is_substitute: bool = False

    @property
    def quarters(self):
        return range(self.start, self.end, QUARTER_SECS)

    @property
    def is_billable(self):
        return self.quality not in NOT_BILLABLE


class Model:
    """A series is a tuple of tenant, location and OBIS code."""

    def __init__(self, history):
        self._claims = defaultdict(list)
        self._states = defaultdict(list)
        self._withdrawn_us = {}
        self._erased = set()
        for write in history:
            self._apply(write)

    def rows(self, tenant, locations, as_of_us):
        """What is in force at these locations, or at all of them, in the journals' form."""
        return [
            (*series[1:], *interval)
            for series in [*self._claims, *self._states]
            if series[0] == tenant and (locations is None or series[1] in locations)
            for interval in self._intervals(series, as_of_us)
        ]

    def _intervals(self, series, as_of_us):
        if series in self._states:
            states = sorted((at, value) for us, at, value in self._states[series] if us <= as_of_us)
            return [(a[0], b[0], b[1] - a[1], "MEASURED") for a, b in pairwise(states)]
        return [(c.start, c.end, c.value, c.quality) for c in self._in_force(series, as_of_us)]

    def _standing(self, series, as_of_us):
        return [
            claim
            for claim in self._claims[series]
            if claim.recorded_us <= as_of_us < self._withdrawn_us.get(claim.label, inf)
        ]

    def _in_force(self, series, as_of_us):
        standing = self._standing(series, as_of_us)
        delivered = _not_outranked(claim for claim in standing if not claim.is_substitute)
        billed = _quarters(claim for claim in delivered if claim.is_billable)
        substitutes = [
            claim
            for claim in _not_outranked(claim for claim in standing if claim.is_substitute)
            if billed.isdisjoint(claim.quarters)
        ]
        hidden = _quarters(substitutes)
        return substitutes + [claim for claim in delivered if hidden.isdisjoint(claim.quarters)]

    def _apply(self, write):
        if write.kind == "withdrawal":
            self._withdrawn_us.setdefault(write.target, write.recorded_us)
        elif write.kind == "erasure":
            self._erased.add((write.tenant, write.target))
        for location, obis_code, start, end, value, quality in write.rows:
            series = (write.tenant, location, obis_code)
            if series[:2] in self._erased:
                continue
            if write.kind == "states":
                self._states[series].append((write.recorded_us, start, value))
            elif write.kind == "substitute":
                self._claims[series] += self._zeros_in_gaps(series, write, start, end)
            else:
                version_us = self._version_us(series, write, start, end)
                self._claims[series].append(
                    Claim(start, end, value, quality, write.label, version_us, write.recorded_us)
                )

    def _version_us(self, series, write, start, end):
        """On one series, writes arrive in the order in which they are recorded."""
        if write.kind != "correction":
            return write.version_us or write.recorded_us
        standing = self._standing(series, write.recorded_us)
        overlapped = [c.version_us for c in standing if c.start < end and start < c.end]
        return max([write.recorded_us, *overlapped])

    def _zeros_in_gaps(self, series, write, start, end):
        now_us = write.recorded_us
        billed = _quarters(claim for claim in self._in_force(series, now_us) if claim.is_billable)
        return [
            Claim(at, at + QUARTER_SECS, 0, "SUBSTITUTED", write.label, now_us, now_us, True)
            for at in range(start, end, QUARTER_SECS)
            if at not in billed
        ]


def _not_outranked(claims):
    """A claim is hidden by any higher one that overlaps it, even by one that is hidden itself."""
    taken, visible = set(), []
    for claim in sorted(claims, key=lambda one: (one.version_us, one.recorded_us), reverse=True):
        if taken.isdisjoint(claim.quarters):
            visible.append(claim)
        taken.update(claim.quarters)
    return visible


def _quarters(claims):
    return {quarter for claim in claims for quarter in claim.quarters}
