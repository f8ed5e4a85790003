"""A request at a limit is served, and one just past it is refused with the limit's name."""

import json

import pyarrow as pa
import pytest
from pyarrow import flight

from tests.flight.checks import refused
from tests.support.wire import MALO, as_json, readings

MIB = 2**20
ELEVEN = [f"M{number}" for number in range(11)]


def past(limit, value):
    return refused(f"at most {value}", limit, reason="LIMIT_EXCEEDED")


def test_the_default_limits_can_be_asked_for(wire):
    [result] = wire.client.do_action("limits", wire.call)

    limits = json.loads(result.body.to_pybytes())
    assert limits["max_delivery_intervals"] == 10_000_000
    assert limits["max_message_mib"] == 64
    assert limits["max_request_locations"] == 100_000


def test_intervals_in_a_delivery(connect):
    wire = connect()

    with past("max_delivery_intervals", "1,000"):
        wire.put(readings([1] * 1001), batch_rows=100)

    assert wire.put(readings([1] * 1000), rows=1000)["inserted"] == 1000


@pytest.mark.parametrize(("sent", "announced"), [(1001, None), (1, 1001)])
def test_too_many_intervals_are_refused_before_the_stream_ends(connect, sent, announced):
    wire, data = connect(), readings([1] * sent)
    writer, replies = wire.open_put(data.schema, rows=announced)

    with past("max_delivery_intervals", "1,000"), writer:
        writer.write_table(data)
        assert replies.read() is None


def test_locations_in_a_delivery(connect):
    wire = connect()

    with past("max_request_locations", 10):
        wire.put(readings([1] * 11, malo_id=ELEVEN))

    assert wire.put(readings([1] * 11, malo_id=[*ELEVEN[:10], "m0"]))["inserted"] == 11


@pytest.mark.parametrize("method", ["get", "plan"])
def test_locations_in_a_query(connect, method):
    ask = getattr(connect(), method)

    with past("max_request_locations", 10):
        ask(malo_ids=ELEVEN)

    assert "malo_id" in ask(malo_ids=ELEVEN[:10]).schema.names


def test_the_size_of_a_batch(connect):
    wire = connect()

    with past("max_message_mib", "1 MiB"):
        wire.put(readings([1], remark="x" * MIB))

    assert wire.put(readings([1, 2], remark="x" * (MIB - 1000)), batch_rows=1)["inserted"] == 2


def test_the_size_of_metadata(connect):
    writer, _ = connect().open_put(readings([1]).schema)

    with past("max_message_mib", "1 MiB"), writer:
        writer.write_metadata(pa.py_buffer(bytes(MIB + 1)))


def test_the_size_of_a_ticket_or_command(connect):
    wire = connect()
    wire.put(readings([1]))
    largest = as_json({}).ljust(MIB)

    with past("max_message_mib", "1 MiB"):
        wire.client.do_get(flight.Ticket(largest + b" "), wire.call).read_all()
    with past("max_message_mib", "1 MiB"):
        wire.client.get_flight_info(flight.FlightDescriptor.for_command(largest + b" "), wire.call)

    assert len(wire.client.do_get(flight.Ticket(largest), wire.call).read_all()) == 1


def test_partitions_in_a_plan(wire):
    with refused("partitions", "1024"):
        wire.plan(partitions=1025)

    assert len(wire.plan(partitions=1024).endpoints) == 1


def test_obis_codes_in_a_delivery(wire):
    codes = [f"C{number}" for number in range(4097)]

    with refused("obis_code", "4096", reason="LIMIT_EXCEEDED"):
        wire.put(readings([1] * 4097, obis_code=codes))

    assert wire.put(readings([1] * 4096, obis_code=codes[1:]))["inserted"] == 4096


def test_strict_ids_refuse_a_wrong_check_digit(connect):
    wire = connect()

    with refused("column malo_id, row 1 is '41373559248'", "strict_ids"):
        wire.put(readings([1, 2], malo_id=[MALO, "41373559248"]))

    assert wire.values() == []
