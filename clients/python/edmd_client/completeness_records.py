"""What the questions about completeness return."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal


@dataclass(frozen=True)
class PortfolioDay:
    day: date
    expected_count: int
    complete_count: int
    unconfirmed_count: int
    pending_count: int
    incomplete_count: int
    blocked_count: int
    received_pct: Decimal | None


@dataclass(frozen=True)
class WorkTotal:
    sparte: str
    unit: str
    cause: str
    item_count: int
    at_stake_kwh: Decimal


@dataclass(frozen=True)
class Overview:
    days: tuple[PortfolioDay, ...]
    totals: tuple[WorkTotal, ...]
    first_received_day: date | None
    last_received_day: date | None
    as_of: datetime | None
    is_current: bool


@dataclass(frozen=True)
class WorkItem:
    malo_id: str
    sparte: str
    direction: str
    unit: str
    cause: str
    at_stake_kwh: Decimal | None
    dtm_from: datetime
    dtm_to: datetime
    stretch_count: int
    duration_secs: int
    longest_from: datetime
    longest_to: datetime
    received_until: datetime | None


@dataclass(frozen=True)
class LocationDay:
    day: date
    state: str
    expected_count: int | None
    received_count: int
    coverage_pct: Decimal
    quality: str | None
    grade: str


@dataclass(frozen=True)
class Shortfall:
    cause: str
    dtm_from: datetime
    dtm_to: datetime


@dataclass(frozen=True)
class LocationCompleteness:
    malo_id: str
    sparte: str
    direction: str
    unit: str
    directions: tuple[str, ...]
    obis_codes: tuple[str, ...]
    days: tuple[LocationDay, ...]
    shortfalls: tuple[Shortfall, ...]
    shortfall_count: int
    received_until: datetime | None
    overdue: bool
    as_of: datetime
