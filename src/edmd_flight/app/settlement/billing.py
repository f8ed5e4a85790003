"""Billing periods, of one location or of a portfolio."""

from datetime import datetime
from decimal import Decimal
from functools import partial

from domain.calendar import from_us
from domain.errors import NotFound
from domain.obis import Direction
from domain.settlement.billing import BILLING_PERIODS, Messtyp, billing_periods
from domain.settlement.periods import Period
from edmd_flight.app.access import Action
from edmd_flight.app.models import GradeName, Model, QualityName, SparteName
from edmd_flight.app.settlement.book import Book
from edmd_flight.app.settlement.queries import (
    DirectionName,
    Figures,
    InPeriod,
    OfLocation,
    OfPortfolio,
)
from edmd_flight.app.use_case import Context, use_case


class BillingPeriods(InPeriod, OfPortfolio):
    direction: DirectionName = Direction.IMPORT


class GetBillingPeriod(InPeriod, OfLocation):
    direction: DirectionName = Direction.IMPORT


class BillingPeriod(Model):
    malo_id: str
    sparte: SparteName
    direction: DirectionName
    unit: str
    dtm_from: datetime
    dtm_to: datetime
    total_kwh: Decimal
    ht_kwh: Decimal | None
    nt_kwh: Decimal | None
    spitzenleistung_kw: Decimal | None
    peak_at: datetime | None
    brennwert_kwh_per_m3: Decimal | None
    zustandszahl: Decimal | None
    messtyp: Messtyp | None
    interval_count: int
    coverage_pct: Decimal
    quality: QualityName | None
    grade: GradeName
    billing_blocked: bool


class FoundBillingPeriod(Model):
    billing_period: BillingPeriod
    as_of: datetime


@use_case(Action.READ_BILLING_PERIOD)
def read_billing_periods(context: Context, request: BillingPeriods) -> Figures:
    return billing_figures(request.open(context), request.period, request.direction)


@use_case(Action.READ_BILLING_PERIOD)
def get_billing_period(context: Context, request: GetBillingPeriod) -> FoundBillingPeriod:
    book = request.open(context)
    for row in billing_figures(book, request.period, request.direction).rows():
        return FoundBillingPeriod(billing_period=BillingPeriod(**row), as_of=from_us(book.as_of_us))
    raise NotFound(f"{request.malo_id} has no {request.direction} to bill in this period")


def billing_figures(book: Book, period: Period, direction: Direction) -> Figures:
    figure = partial(billing_periods, direction=direction)
    return Figures(BILLING_PERIODS, book.as_of_us, lambda: book.map(period, figure, [direction]))
