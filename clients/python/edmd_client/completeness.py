"""Completeness and the worklist. proto/edmd/v1/completeness.proto explains every field."""

from collections.abc import Iterator
from datetime import date

import grpc

from edmd.v1 import completeness_pb2
from edmd.v1.completeness_pb2_grpc import CompletenessServiceStub
from edmd_client.command_channel import entries
from edmd_client.completeness_records import LocationCompleteness, Overview, WorkItem
from edmd_client.messages import to_message, to_record
from edmd_client.query import Instant


class Completeness:
    """Made from `client.commands.channel`. Both days belong to a period."""

    def __init__(self, channel: grpc.Channel) -> None:
        self._stub = CompletenessServiceStub(channel)

    def overview(
        self,
        period_from: date | None = None,
        period_to: date | None = None,
        *,
        sparte: str | None = None,
        refresh: bool = False,
    ) -> Overview:
        request = to_message(
            completeness_pb2.GetCompletenessOverviewRequest,
            period_from=period_from,
            period_to=period_to,
            sparte=sparte,
            refresh=refresh,
        )
        return to_record(Overview, self._stub.GetCompletenessOverview(request))

    def work_items(
        self, *, cause: str | None = None, sparte: str | None = None, refresh: bool = False
    ) -> Iterator[WorkItem]:
        """The most energy first."""
        request = to_message(
            completeness_pb2.ListWorkItemsRequest, cause=cause, sparte=sparte, refresh=refresh
        )
        return (to_record(WorkItem, item) for item in entries(self._stub.ListWorkItems, request))

    def of_location(
        self,
        malo_id: str,
        period_from: date | None = None,
        period_to: date | None = None,
        *,
        sparte: str | None = None,
        direction: str | None = None,
        as_of: Instant | None = None,
    ) -> LocationCompleteness:
        request = to_message(
            completeness_pb2.GetLocationCompletenessRequest,
            malo_id=malo_id,
            period_from=period_from,
            period_to=period_to,
            sparte=sparte,
            direction=direction,
            as_of=as_of,
        )
        return to_record(LocationCompleteness, self._stub.GetLocationCompleteness(request))
