"""One tenant's way to one server, by each protocol, and what a failed call tells its client."""

import re
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import grpc
import pyarrow as pa
import requests
from adbc_driver_flightsql import dbapi
from pyarrow import flight

from tests.support.rpc import Rpc, reason_of
from tests.support.server import admin_key
from tests.support.web import Web
from tests.support.wire import Wire

TIMEOUT_SECS = 60
FAILURES = (pa.ArrowException, grpc.RpcError, requests.RequestException, dbapi.Error, OSError)

_REASON = re.compile(r'"reason": ?"([A-Z_]+)"|^(?:[A-Z_]+: \[FlightSQL\] )?([A-Z_]+): (?!\[Flight)')


@dataclass(frozen=True)
class Address:
    flight: str
    grpc: str
    http: str


class Connection:
    def __init__(self, address, tenant):
        self.url, self.grpc, self.http = address.flight, address.grpc, address.http
        self.tenant, self.token = tenant, admin_key(tenant)

    @cached_property
    def wire(self):
        # A shared channel would go on waiting out the back-off of another thread's failure.
        wire = Wire(self, generic_options=[("grpc.use_local_subchannel_pool", 1)])
        headers = [(b"authorization", f"Bearer {self.token}".encode())]
        wire.call = flight.FlightCallOptions(timeout=TIMEOUT_SECS, headers=headers)
        return wire

    @cached_property
    def site(self):
        """HTTP, with whole paths. Any status but success is raised."""
        site = Web(self)
        site.root = self.http
        site.hooks["response"].append(_raise_failure)
        return site

    @cached_property
    def _rpc(self):
        return Rpc(self)

    def call(self, method, /, **fields):
        return getattr(self._rpc, method)(timeout=TIMEOUT_SECS, **fields)

    @contextmanager
    def cursor(self, **headers):
        """Flight SQL through the ADBC driver."""
        options = {
            "authorization_header": f"Bearer {self.token}",
            **{
                f"rpc.timeout_seconds.{step}": TIMEOUT_SECS for step in ("query", "fetch", "update")
            },
            **{f"rpc.call_header.{name}": value for name, value in headers.items() if value},
        }
        options = {f"adbc.flight.sql.{name}": str(value) for name, value in options.items()}
        with dbapi.connect(self.url, options, autocommit=True) as sql, sql.cursor() as cursor:
            yield cursor


def reason_given(error):
    """The server's stable reason, or None if the failure is the connection's."""
    if isinstance(error, grpc.RpcError):
        has_details = any(
            key.startswith("grpc-status") for key, _ in error.trailing_metadata() or ()
        )
        return reason_of(error) if has_details else None
    if "send it again" in str(error):
        # The webhook says this of an outage, with the status 500 that marktd retries after.
        return "OUTCOME_UNKNOWN"
    found = _REASON.search(str(error))
    return found and (found[1] or found[2])


def _raise_failure(reply, **_):
    if not reply.ok:
        raise requests.HTTPError(f"{reply.status_code} {reply.text}")
