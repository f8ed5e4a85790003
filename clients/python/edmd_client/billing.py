"""Billing periods, with decimals and datetimes in place of protobuf's types."""

from collections.abc import Iterable, Iterator
from datetime import date

import grpc

from edmd.v1.billing_pb2 import ListBillingPeriodsRequest
from edmd.v1.billing_pb2_grpc import BillingServiceStub
from edmd_client.command_channel import entries
from edmd_client.messages import to_message, to_record
from edmd_client.query import Instant
from edmd_client.settlement_records import BillingPeriod

PAGE_SIZE = 1000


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
