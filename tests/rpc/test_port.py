"""The port itself: reflection, health, TLS, errors, limits and the size of answers."""

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.timestamp_pb2 import Timestamp
from google.rpc import error_details_pb2
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from edmd_client import Client
from tests.rpc.helpers import (
    REGISTER,
    all_pages,
    correct,
    correction,
    gap,
    refused,
    slot,
    tls_wire,
    withdraw,
)
from tests.support.rpc import METHODS, Rpc
from tests.support.server import sql
from tests.support.wire import MALO, readings

WIDE = "\N{ELECTRIC LIGHT BULB}"
"""Four bytes in UTF-8."""


def detail_of(refusal, kind):
    detail = kind()
    assert any(packed.Unpack(detail) for packed in rpc_status.from_call(refusal.value).details)
    return detail


def test_reflection_describes_every_method_to_anyone(server):
    reflection = ProtoReflectionDescriptorDatabase(Rpc(server, "").channel)
    pool = DescriptorPool(reflection)

    services = [pool.FindServiceByName(name) for name in reflection.get_services()]

    ours = [service for service in services if service.full_name.startswith("edmd.v1.")]
    assert sorted(method.name for service in ours for method in service.methods) == sorted(METHODS)


def test_health_follows_the_database_and_a_rate_limit_says_how_long_to_wait(start_server, postgres):
    rates = {"requests_per_second": 0.002, "per_tenant_requests_per_second": 0.001, "burst": 4}
    server = start_server(rate_limit=rates)
    rpc, name = Rpc(server), server.sql("SELECT current_database()::text AS name")[0]["name"]
    health, asked = HealthStub(rpc.channel), HealthCheckRequest(service="edmd.v1.ReadingService")
    watched = health.Watch(HealthCheckRequest(), timeout=60)
    assert next(watched).status == health.Check(asked).status == HealthCheckResponse.SERVING
    with refused("NOT_FOUND"):
        health.Check(HealthCheckRequest(service="edmd.v1.NoService"))

    sql(postgres, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    sql(postgres, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname='{name}'")
    assert next(watched).status == health.Check(asked).status == HealthCheckResponse.NOT_SERVING
    with refused("UNAVAILABLE", reason="UNAVAILABLE"):
        rpc.ListDeliveries()

    sql(postgres, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert health.Check(asked).status == next(watched).status == HealthCheckResponse.SERVING
    watched.cancel()
    rpc.ListDeliveries()

    with refused("RESOURCE_EXHAUSTED", reason="RATE_LIMITED") as refusal:
        rpc.ListDeliveries()
    assert 0 < detail_of(refusal, error_details_pb2.RetryInfo).retry_delay.seconds <= 1000


def test_a_tls_port_serves_no_plain_text(guarded):
    rpc = Rpc(guarded)
    assert not rpc.ListDeliveries().deliveries

    rpc.channel = grpc.insecure_channel(guarded.grpc)

    with refused("UNAVAILABLE"):
        rpc.ListDeliveries()


BAD_CORRECTIONS = [
    ({"corrected_kwh": ""}, "corrected_kwh", "required"),
    ({"corrected_kwh": "1,5"}, "corrected_kwh", "decimal"),
    ({"corrected_kwh": "NaN"}, "corrected_kwh", "finite"),
    ({"corrected_kwh": "1e999999999"}, "corrected_kwh", "trillion"),
    ({"corrected_kwh": "999999999999.9999999"}, "corrected_kwh", "trillion"),
    ({"corrected_quality": 99}, "corrected_quality", "must be one of MEASURED"),
    ({"obis_code": None}, "obis_code", "required"),
    ({"reason": " \n"}, "reason", "at least 1 character"),
    ({"reason": "a\x00b"}, "reason", "printable"),
    ({"reason": "x" * 2001}, "reason", "at most 2000"),
    ({"corrected_by": "\x1b[2J"}, "corrected_by", "printable"),
    ({"dtm_from": None}, "dtm_from", "required"),
    ({"dtm_from": Timestamp(seconds=0)}, "dtm_from", "between 1980 and 2100"),
    ({"dtm_from": Timestamp(seconds=2**62)}, "dtm_from", "outside the calendar"),
    ({"dtm_from": Timestamp(seconds=10**9, nanos=1)}, "dtm_from", "whole microseconds"),
    ({"dtm_to": slot(0)}, "", "after dtm_from"),
]


def test_a_bad_request_names_the_field_at_fault(rpc):
    for change, field, phrase in BAD_CORRECTIONS:
        with refused("INVALID_ARGUMENT", phrase, reason="INVALID_INPUT") as refusal:
            correct(rpc, correction(1, 1), correction(0, 1) | change)

        [violation] = detail_of(refusal, error_details_pb2.BadRequest).field_violations
        assert violation.field == f"corrections[1].{field}".rstrip(".")
        assert detail_of(refusal, error_details_pb2.ErrorInfo).domain == "edmd"


@pytest.mark.parametrize("name", METHODS)
def test_neither_an_empty_nor_a_broken_message_is_an_internal_error(rpc, name):
    method = METHODS[name][1]
    send = rpc.channel.unary_unary(f"/{method.containing_service.full_name}/{name}")

    with refused("INVALID_ARGUMENT", "the message is not a"):
        send(b"\xff\xff", metadata=rpc.metadata)
    try:
        send(b"", metadata=rpc.metadata)
    except grpc.RpcError as error:
        with refused("INVALID_ARGUMENT", reason="INVALID_INPUT"):
            raise error from None


def test_a_refusal_that_quotes_long_text_still_reaches_the_client(rpc):
    with refused("INVALID_ARGUMENT", "is no location", reason="INVALID_INPUT"):
        correct(rpc, *[correction(0, 1, obis_code=WIDE * 999)] * 50, malo_id=WIDE * 9999)
    with refused("NOT_FOUND", reason="NOT_FOUND"):
        rpc.GetDelivery(delivery_id=WIDE * 256)


def test_a_request_past_a_limit_is_refused_and_names_it(guarded):
    rpc = Rpc(guarded)
    tls_wire(guarded).put(readings([1]))

    with refused("INVALID_ARGUMENT", "at most 10,000", reason="LIMIT_EXCEEDED"):
        correct(rpc, *[correction(0, 1)] * 10_001)
    with refused("INVALID_ARGUMENT", "max_request_locations", reason="LIMIT_EXCEEDED"):
        rpc.SubstituteGaps(malo_ids=[str(number) for number in range(11)], **gap(0, 2))
    with refused("INVALID_ARGUMENT", "max_delivery_intervals", reason="LIMIT_EXCEEDED"):
        rpc.SubstituteGaps(**gap(0, 1002))
    with refused("INVALID_ARGUMENT", "max_delivery_intervals", reason="LIMIT_EXCEEDED"):
        rpc.SubstituteReadings(**REGISTER, **gap(0, 1002))
    with refused("INVALID_ARGUMENT", "max_delivery_intervals", reason="LIMIT_EXCEEDED"):
        correct(rpc, *[correction(number, 1) for number in range(1001)])
    with refused("RESOURCE_EXHAUSTED"):
        rpc.GetDelivery(delivery_id="x" * 2**20)

    assert (
        rpc.SubstituteGaps(**gap(0, 1001), method="SUBSTITUTION_METHOD_ZERO_FILL").receipt.inserted
        == 1000
    )


def test_no_page_outgrows_what_a_client_accepts_by_default(server, wire, rpc):
    count = 600
    wire.put(readings([1] * count))
    wordy = [correction(n, 2, reason=f"{n:03}" + WIDE * 1997) for n in range(count)]
    receipt = correct(rpc, *wordy)
    withdraw(rpc, receipt, reason=WIDE * 2000)

    changes = all_pages(rpc.ListReadingChanges, "changes", malo_id=MALO, page_size=1000)
    parts = all_pages(
        rpc.ListDeliveryParts, "parts", delivery_id=receipt.delivery_id, page_size=1000
    )

    reasons = [one["reason"] for one in wordy]
    assert [change.reason for change in changes] == [WIDE * 2000] * count + reasons
    assert [part.reason for part in parts] == reasons
    shown = rpc.GetDelivery(delivery_id=receipt.delivery_id).delivery
    assert (list(shown.parts), shown.part_count) == (parts[:100], count)
    with Client(server.url, server.token) as client:
        assert len(client.commands.delivery(receipt.delivery_id).parts) == count


def test_a_page_token_fits_only_its_own_request(wire, rpc):
    ids = [wire.put(readings([n]))["delivery_id"] for n in range(3)]
    token = rpc.ListDeliveries(page_size=1).next_page_token
    wire.put(readings([9]))

    rest = rpc.ListDeliveries(page_token=token, page_size=2**31 - 1)

    assert [delivery.delivery_id for delivery in rest.deliveries] == ids[1::-1]
    for wrong in ({"page_token": token, "malo_id": MALO}, {"page_token": "ü"}, {"page_size": -1}):
        with refused("INVALID_ARGUMENT", "page_"):
            rpc.ListDeliveries(**wrong)
    with refused("INVALID_ARGUMENT", "page_token"):
        rpc.ListConfirmations(page_token=token)
