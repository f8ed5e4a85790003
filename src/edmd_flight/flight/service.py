"""The Flight methods. Each translates its request and calls one use case."""

import json
import threading
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import flight
from pydantic import BaseModel

from domain.errors import InvalidInput
from edmd_flight.app.access import Principal
from edmd_flight.app.archive import get_archive_status, run_archive
from edmd_flight.app.ingest import DeliveryOptions, Upload, put_readings
from edmd_flight.app.models import TableName
from edmd_flight.app.readings import PlanQuery, ReadQuery, get_readings, plan_readings
from edmd_flight.app.use_case import App
from edmd_flight.flight.errors import as_flight_errors
from edmd_flight.flight.streams import Incoming, check_size, outgoing

_ACTIONS = {
    "limits": "The server's limits, as JSON.",
    "archive-run": "Archives everything that is due, and says what was done, as JSON.",
    "archive-status": "The rows in each tier, the watermark and the lag, as JSON.",
}


class _Admitted(flight.ServerMiddleware):  # type: ignore[misc]
    def __init__(self, caller: Principal) -> None:
        self.caller = caller


class _Admission(flight.ServerMiddlewareFactory):  # type: ignore[misc]
    """Only middleware sees a call's headers, and only here can GetSchema be given a status."""

    def __init__(self, app: App) -> None:
        self._app = app

    def start_call(self, info: flight.CallInfo, headers: dict[str, list[str]]) -> _Admitted:
        with as_flight_errors():
            return _Admitted(self._app.admit(next(iter(headers.get("authorization", [])), None)))


class FlightService(flight.FlightServerBase):  # type: ignore[misc]
    """Serves from the moment it is made."""

    def __init__(self, app: App, location: str, certificates: list[flight.CertKeyPair]) -> None:
        self._app = app
        self.stopping = threading.Event()
        middleware = {"admission": _Admission(app)}
        super().__init__(location, tls_certificates=certificates, middleware=middleware)

    def do_put(
        self,
        context: flight.ServerCallContext,
        descriptor: flight.FlightDescriptor,
        reader: flight.MetadataRecordBatchReader,
        writer: flight.FlightMetadataWriter,
    ) -> None:
        with as_flight_errors():
            caller = self._admit(context, descriptor.command)
            options = DeliveryOptions.from_json(_command_of(descriptor))
            stream = Incoming(
                context, reader, self._app.config.limits.max_message_mib, self.stopping
            )
            upload = Upload(options, stream.schema, stream, stream.check_not_abandoned)
            receipt = self._app.call(put_readings, caller, upload)
            writer.write(pa.py_buffer(receipt.model_dump_json().encode()))

    def do_get(
        self, context: flight.ServerCallContext, ticket: flight.Ticket
    ) -> flight.FlightDataStream:
        with as_flight_errors():
            caller = self._admit(context, ticket.ticket)
            stream = self._app.call(get_readings, caller, ReadQuery.from_json(ticket.ticket))
            return outgoing(stream, self.stopping)

    def get_flight_info(
        self, context: flight.ServerCallContext, descriptor: flight.FlightDescriptor
    ) -> flight.FlightInfo:
        with as_flight_errors():
            caller = self._admit(context, descriptor.command)
            plan = self._app.call(
                plan_readings, caller, PlanQuery.from_json(_command_of(descriptor))
            )
            estimate = json.dumps({"estimated_rows": plan.estimated_rows})
            endpoints = [_endpoint(query) for query in plan.queries]
            return flight.FlightInfo(plan.schema, descriptor, endpoints, app_metadata=estimate)

    def get_schema(
        self, context: flight.ServerCallContext, descriptor: flight.FlightDescriptor
    ) -> flight.SchemaResult:
        with as_flight_errors():
            self._admit(context, descriptor.command)
            return flight.SchemaResult(PlanQuery.from_json(_command_of(descriptor)).schema_at())

    def list_flights(
        self, context: flight.ServerCallContext, criteria: bytes
    ) -> Iterator[flight.FlightInfo]:
        with as_flight_errors():
            self._admit(context)
        for table in TableName:
            query, descriptor = (
                ReadQuery(table=table),
                flight.FlightDescriptor.for_path(table.value),
            )
            yield flight.FlightInfo(query.schema_at(), descriptor, [_endpoint(query)])

    def list_actions(self, context: flight.ServerCallContext) -> list[tuple[str, str]]:
        with as_flight_errors():
            self._admit(context)
        return list(_ACTIONS.items())

    def do_action(self, context: flight.ServerCallContext, action: flight.Action) -> list[bytes]:
        with as_flight_errors():
            return [self._act(self._admit(context), action.type).model_dump_json().encode()]

    def do_exchange(self, context: flight.ServerCallContext, *_: object) -> None:
        with as_flight_errors():
            raise InvalidInput("DoExchange is not served; use DoPut and DoGet")

    def _act(self, caller: Principal, action: str) -> BaseModel:
        match action:
            case "limits":
                return self._app.config.limits
            case "archive-run":
                return self._app.call(run_archive, caller, None)
            case "archive-status":
                return self._app.call(get_archive_status, caller, None)
        raise InvalidInput(f"the action {action[:60]!r} is unknown")

    def _admit(self, context: flight.ServerCallContext, request: bytes | None = None) -> Principal:
        """The caller, whom the middleware has identified and counted."""
        caller: Principal = context.get_middleware("admission").caller
        check_size(len(request or b""), self._app.config.limits.max_message_mib)
        return caller


def _command_of(descriptor: flight.FlightDescriptor) -> bytes:
    """A path is short for a command that names only the table."""
    if descriptor.descriptor_type == flight.DescriptorType.CMD:
        return bytes(descriptor.command)
    table = b"/".join(descriptor.path or []).decode(errors="replace")
    return json.dumps({"table": table}).encode()


def _endpoint(query: ReadQuery) -> flight.FlightEndpoint:
    """With no location, a ticket is redeemed at the address that the client already uses."""
    return flight.FlightEndpoint(query.model_dump_json(by_alias=True, exclude_defaults=True), [])
