"""An acknowledged delivery survives whatever dies, and any other is whole or absent."""

import signal
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import flight

from tests.flight.checks import counts, refused
from tests.flight.races import WAITING, commits_held
from tests.support.wire import Wire, readings

# The flow control of gRPC lets this much be written only once the server is reading it.
STALLING_CLIENT = """
import sys, types
import pyarrow as pa
from tests.support.wire import Wire, readings

wire = Wire(types.SimpleNamespace(url=sys.argv[1], token=sys.argv[2]))
data = readings([1] * 1000, remark="x" * 1000)
writer, _ = wire.open_put(data.schema, session_id="s")
for _ in range(30):
    writer.write_table(data)
print("sent", flush=True)
sys.stdin.read()
"""


def test_a_client_killed_mid_stream_stores_nothing(server, wire, pytestconfig):
    with subprocess.Popen(
        [sys.executable, "-c", STALLING_CLIENT, server.url, server.token],
        cwd=pytestconfig.rootpath,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as client:
        assert client.stdout.readline() == b"sent\n"
        client.kill()

    # Had the server taken the stream's end for a clean one, it would have stored it by the time
    # that it has stored as much again.
    other = Wire(server.process.fresh_tenant())
    other.put(pa.concat_tables([readings([1] * 1000)] * 60))
    assert counts(wire.put(readings([2]), session_id="s")) == {"inserted": 1}
    assert wire.values() == [2]


def test_a_sender_can_abort(wire):
    data = readings([1])
    writer, _ = wire.open_put(data.schema)

    with refused("aborted"), writer:
        writer.write_table(data)
        writer.write_metadata(pa.py_buffer(b"abort"))

    assert wire.values() == []


def test_a_lost_database_connection_stores_nothing_and_a_retry_succeeds(server, wire):
    def put():
        return wire.put(readings([1, 2]), session_id="s")

    with commits_held(server) as start:
        outcome = start(put)
        server.sql(f"SELECT pg_terminate_backend(pid) {WAITING}")
        with refused(reason="UNAVAILABLE", kind=flight.FlightUnavailableError):
            outcome.result()

    assert wire.values() == []
    assert counts(put()) == {"inserted": 2}


def test_a_killed_server_keeps_what_it_acknowledged_and_nothing_else(start_server):
    server = start_server()
    wire = Wire(server)
    receipt = wire.put(readings([1, 2]), session_id="first")

    with commits_held(server) as start:
        outcome = start(wire.put, readings([3, 4, 5]), session_id="second")
        server.process.stop(signal.SIGKILL)
        with pytest.raises(flight.FlightUnavailableError):
            outcome.result()
    server.process.start()

    wire = Wire(server)
    assert wire.values() == [1, 2]
    assert wire.put(readings([1, 2]), session_id="first") == receipt | {"replayed": True}
    assert not wire.put(readings([3, 4, 5]), session_id="second")["replayed"]
    assert wire.values() == [3, 4, 5]
    assert wire.values(as_of=receipt["recorded_at"]) == [1, 2]
