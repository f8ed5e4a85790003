"""Talks to `/mcp` with the SDK's own client."""

import json
from contextlib import asynccontextmanager, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.rpc.helpers import ERROR_CODE, correct, correction, gap, slots
from tests.support.gateways import register
from tests.support.rpc import Rpc
from tests.support.web import Web
from tests.support.wire import MALO, PROFILE, QUARTER, Wire, readings

LOCATION = {"malo_id": MALO}
ORDER = {"anlass": "ANLASS_JAHRESABLESUNG", "auftraggeber_rolle": "MARKTROLLE_NB"}


def as_text(times):
    return {name: instant.isoformat() for name, instant in times.items()}


def hold_something(server):
    """Data on which every tool has something to show."""
    wire, rpc = Wire(server), Rpc(server)
    wire.put(readings([1, 2, ERROR_CODE]))
    wire.put(readings([1]))
    correct(rpc, correction(2, 3))
    wire.put(readings([70], step=7 * 96 * QUARTER, malo_id="WEEK"))
    rpc.SetGasQuality(malo_id="GAS-1", zustandszahl="0.95", **slots(0))
    rpc.CreateReadingOrder(**LOCATION, **ORDER, geplant_am="2024-12-31")
    register(Web(server), status="REVOKED")


FIVE_SLOTS = LOCATION | as_text(slots(0, 5))

CALLS = {
    "get_timeseries": (FIVE_SLOTS, "readings.2.value", "3.000000"),
    "get_billing_period": (FIVE_SLOTS, "billing_period.total_kwh", "6.000000"),
    "get_imbalance": (
        LOCATION | {"year": 2025, "month": 7, "bilanziert_kwh": 9.1},
        "imbalance.mehrmenge_kwh",
        "3.100000",
    ),
    "get_summenzeitreihe": (
        LOCATION | {"period_from": "2025-07-01", "period_to": "2025-07-31"},
        "series.buckets.0.total_kwh",
        "6.000000",
    ),
    "get_annual_forecast": (
        {"malo_id": "WEEK"} | as_text(slots(0, 7 * 96)),
        "forecast.annual_kwh",
        "3650.000000",
    ),
    "get_gas_quality": ({"malo_id": "GAS-1"}, "gas_factors.0.zustandszahl", "0.950000"),
    "validate_timeseries": (LOCATION, "assessments.0.interval_count", 3),
    "get_quality_assessments": (LOCATION, "assessments.0.grade", "A"),
    "get_quality_warnings": (LOCATION, "warnings.0.findings", {"V04": 1}),
    "get_correction_history": (LOCATION, "changes.0.previous_value", "4294967.295000"),
    "get_device_history": (LOCATION, "malo_id", MALO),
    "list_reading_orders": (LOCATION, "orders.0.anlass", "JAHRESABLESUNG"),
    "list_overdue_reading_orders": ({}, "orders.0.geplant_am", "2024-12-31"),
    "trigger_jahresablesung": (
        {"nb_mp_id": "9900000000003", "campaign_year": 2024, "malo_ids": [MALO, "B"]},
        "already_ordered",
        1,
    ),
    "trigger_substitution": (
        LOCATION | {"obis_code": PROFILE, "method": "LAST_VALUE_CARRY_FORWARD"} | as_text(gap(3)),
        "intervals.0.value",
        "3.000000",
    ),
}
"""For each tool: arguments, a path into the answer, and what stands there."""


def at(answer, path):
    """None if the answer has no such place."""
    for step in path.split("."):
        answer = dict(enumerate(answer)).get(int(step)) if step.isdigit() else answer.get(step)
        if answer is None:
            break
    return answer


class Assistant:
    """The SDK's client, with blocking methods."""

    def __init__(self, portal, client):
        self._portal, self.client = portal, client

    def __getattr__(self, method):
        return lambda *arguments: self._portal.call(getattr(self.client, method), *arguments)

    def ask(self, tool, **arguments):
        result = self.call_tool(tool, arguments)
        assert json.loads(result.content[0].text) == result.structured_content
        assert result.is_error == ("reason" in result.structured_content)
        return result.structured_content


@contextmanager
def connected(server, token=None, mode="auto"):
    @asynccontextmanager
    async def client():
        headers = {"authorization": f"Bearer {token or server.token}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
            Client(
                streamable_http_client(f"{server.http}/mcp", http_client=http), mode=mode
            ) as one,
        ):
            yield one

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client()) as one:
        yield Assistant(portal, one)
