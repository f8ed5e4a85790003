"""What is true of a location, and what the server may say about it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from audit.doors import Register
from audit.loads import Kind
from audit.month import HOUR, Month, Value, in_tariff, total

PEAK = "spitzenleistung_kw"


class Supply(NamedTuple):
    """The days from `first` up to `end` belong to this supplier and balancing group."""

    first: int
    end: int
    supplier: str
    balancing_group: str


@dataclass
class Location:
    """One direction of one location."""

    id: str
    kind: Kind
    month: Month
    truth: list[Value]
    supplies: list[Supply] = field(default_factory=list)
    melo_id: str | None = None
    """Set if its one MeLo reports in its place."""
    measured: set[str] = field(default_factory=set)
    """The figures beside the total that it must have. Any other must be true or null."""
    made_up: set[str] = field(default_factory=set)
    """The figures that rest on estimates which the operator chose to bill."""
    is_counted: bool = True
    """Otherwise the portfolio has its energy under other locations, and must not list it."""
    block_reasons: tuple[str, ...] = ()
    """While it has a fault, the reasons of which a block must give one."""
    must_block: bool = False
    """Otherwise the true figures will do as well."""
    total_stands: bool = False
    """Its total must be true even while it is blocked."""
    overflows: bool = False
    """Its total is too large to be stated."""

    @property
    def key(self):
        return self.id, self.kind.direction

    @property
    def register(self):
        return Register(self.melo_id or self.id, self.kind.obis, self.kind.sparte)

    @property
    def span(self):
        return self.month.span(self.kind.sparte)

    @property
    def values(self):
        """The true values of the month."""
        return self.span.of(self.truth)

    @property
    def history(self):
        return self.span.outside(self.truth)

    def days(self, first, end):
        return self.month.days(first, end, self.kind.sparte)

    def revise(self, values):
        """Makes these values the true ones."""
        self.truth = sorted({value.start: value for value in self.truth + values}.values())

    def expect_block(self, *reasons):
        self.block_reasons, self.must_block = reasons, True

    def allow_block(self, *reasons):
        self.block_reasons = reasons

    def expect_no_block(self):
        self.block_reasons, self.must_block = (), False
        self.total_stands = self.overflows = False

    def figures(self, span):
        """The true figures, under the names of the server's columns."""
        values = span.of(self.truth)
        powers = (amount * (HOUR // (end - start)) for start, end, amount in values)
        return {
            "total_kwh": total(values),
            "ht_kwh": total(in_tariff(values, "ht")),
            "nt_kwh": total(in_tariff(values, "nt")),
            PEAK: max(powers, default=None),
        }
