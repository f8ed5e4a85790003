"""Billing periods, with decimals and datetimes in place of protobuf's types."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import grpc

from edmd.v1.billing_pb2 import ListBillingPeriodsRequest
from edmd.v1.billing_pb2_grpc import BillingServiceStub
from edmd_client.command_channel import entries
from edmd_client.messages import to_message, to_record
from edmd_client.query import Instant

PAGE_SIZE = 1000


@dataclass(frozen=True)
class BillingPeriod:
    """proto/edmd/v1/billing.proto explains every field."""

    malo_id: str
    sparte: str
    direction: str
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
    messtyp: str | None
    interval_count: int
    coverage_pct: Decimal
    quality: str | None
    grade: str
    billing_blocked: bool


def billing_periods(
    channel: grpc.Channel,
    first_day: date,
    last_day: date,
    *,
    malo_ids: Iterable[str] | None = None,
    direction: str = "IMPORT",
    as_of: Instant | None = None,
) -> Iterator[BillingPeriod]:
    """Of these locations, or of all, and all as of one instant."""
    request = to_message(
        ListBillingPeriodsRequest,
        period_from=first_day,
        period_to=last_day,
        malo_ids=malo_ids,
        direction=direction,
        as_of=as_of,
        page_size=PAGE_SIZE,
    )
    periods = entries(BillingServiceStub(channel).ListBillingPeriods, request)
    return (to_record(BillingPeriod, period) for period in periods)
