"""Which value is in force, stated as plainly as possible. It shares no code with the server.

The ledger keeps every claim that was ever made, and answers by comparing each with all the others.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

NOT_BILLABLE = ("FAULTY", "UNKNOWN")
COUNTS = ("received", "inserted", "superseded", "unchanged", "shadowed", "dropped")


class Series(NamedTuple):
    malo_id: str
    obis_code: str | None
    sparte: str


class Row(NamedTuple):
    series: Series
    start: datetime
    end: datetime
    value: Decimal | None
    quality: str

    @property
    def is_usable(self):
        return self.value is not None and self.start < self.end

    def overlaps(self, other):
        return self.series == other.series and self.start < other.end and other.start < self.end


class Claim(NamedTuple):
    row: Row
    rank: tuple[datetime, int, int]
    """The version, then the delivery's place in the ledger, then the row's in the delivery."""
    delivery_id: str | None


@dataclass(frozen=True)
class Delivery:
    rows: list[Row]
    version: datetime | None
    recorded_at: datetime
    delivery_id: str | None


@dataclass(frozen=True)
class Ledger:
    deliveries: list[Delivery] = field(default_factory=list)

    def after(self, delivery):
        return Ledger([*self.deliveries, delivery])

    def claims(self, as_of=None):
        """For each series, all the claims that counted at that instant."""
        claims = defaultdict(list)
        for arrival, delivery in enumerate(self.deliveries):
            if as_of is None or delivery.recorded_at <= as_of:
                version = delivery.version or delivery.recorded_at
                for place, row in enumerate(delivery.rows):
                    if row.is_usable:
                        rank = (version, arrival, place)
                        claims[row.series].append(Claim(row, rank, delivery.delivery_id))
        return claims

    def in_force(self, as_of=None):
        """A claim falls to any higher one that overlaps it, whether or not that one stands."""
        return [
            claim
            for rivals in self.claims(as_of).values()
            for claim in rivals
            if not any(
                rival.rank > claim.rank and rival.row.overlaps(claim.row) for rival in rivals
            )
        ]

    def read(self, as_of=None, from_=None, to=None, malo_ids=None, billable_only=False):
        """For each series that has any: its rows in time order, each with its delivery's id."""
        answer = defaultdict(list)
        for row, _, delivery_id in sorted(self.in_force(as_of), key=lambda claim: claim.row.start):
            if (
                (from_ is None or from_ <= row.start)
                and (to is None or row.start < to)
                and (malo_ids is None or row.series.malo_id in malo_ids)
                and not (billable_only and row.quality in NOT_BILLABLE)
            ):
                answer[row.series].append((row, delivery_id))
        return dict(answer)

    def receipt_for(self, delivery):
        """What would become of each row, if this delivery came next."""
        before = [claim.row for claim in self.in_force()]
        standing = {claim.rank[1:] for claim in self.after(delivery).in_force()}

        def fate(place, row):
            if not row.is_usable:
                return "dropped"
            if (len(self.deliveries), place) not in standing:
                return "shadowed"
            if row in before:
                return "unchanged"
            return "superseded" if any(map(row.overlaps, before)) else "inserted"

        fates = Counter(fate(place, row) for place, row in enumerate(delivery.rows))
        fates["received"] = len(delivery.rows)
        return {name: fates[name] for name in COUNTS}
