"""POST /api/v1/query/sql."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from urllib.parse import urlsplit

import pyarrow as pa
import pytest
import requests

from tests.support.queries import ENDLESS, ENDLESS_ROWS, await_queries
from tests.support.web import Web
from tests.support.wire import MALO, readings

MANY = "SELECT value AS n FROM generate_series(1, 20000) ORDER BY n"
FAILS_LATE = "SELECT 1 / (value - 500000) FROM generate_series(1, 600000)"


def test_rows_come_as_json_with_their_tiers(web, wire):
    receipt = wire.put(readings(["0.1", "123456789.000001"]))
    wire.put(readings(["5"]))

    query = 'SELECT malo_id, "from", value FROM meter_reads ORDER BY "from"'
    reply = web.sql(query, as_of=receipt["recorded_at"])

    assert reply.headers["content-type"] == "application/json"
    assert reply.json() == {
        "as_of": receipt["recorded_at"],
        "spans_tiers": False,
        "touched_hot_tier": True,
        "columns": [
            {"name": "malo_id", "type": "string"},
            {"name": "from", "type": "timestamp[us, tz=UTC]"},
            {"name": "value", "type": "decimal128(18, 6)"},
        ],
        "rows": [
            {"malo_id": MALO, "from": "2025-07-06T22:00:00Z", "value": "0.100000"},
            {"malo_id": MALO, "from": "2025-07-06T22:15:00Z", "value": "123456789.000001"},
        ],
        "row_count": 2,
        "truncated": False,
    }


def test_rows_come_as_an_arrow_stream(web, wire):
    wire.put(readings(["0.1", "0.2"]))

    reply = web.sql("SELECT sum(value) AS kwh FROM meter_reads", format="arrow_ipc")
    table = pa.ipc.open_stream(reply.content).read_all()

    assert table.to_pydict() == {"kwh": [Decimal("0.3")]}
    assert table.schema.metadata[b"touched_hot_tier"] == b"true"
    assert reply.headers["content-type"] == "application/vnd.apache.arrow.stream"
    assert reply.headers["edmd-touched-hot-tier"] == "true"
    assert reply.headers["edmd-spans-tiers"] == "false"


@pytest.mark.parametrize(
    ("limit", "count", "truncated"),
    [
        (None, 20_000, False),
        (20_001, 20_000, False),
        (20_000, 20_000, False),
        (19_999, 19_999, True),
        (8192, 8192, True),
        (0, 0, True),
    ],
)
def test_a_limit_says_whether_it_cut(web, limit, count, truncated):
    expected = [{"n": n + 1} for n in range(count)]

    answer = web.sql(MANY, limit=limit).json()
    assert (answer["rows"], answer["row_count"], answer["truncated"]) == (
        expected,
        count,
        truncated,
    )

    stream = pa.ipc.open_stream(web.sql(MANY, limit=limit, format="arrow_ipc").content)
    batches, metadata = zip(*stream.iter_batches_with_custom_metadata(), strict=True)
    assert pa.Table.from_batches(batches).to_pylist() == expected
    assert json.loads(metadata[-1][b"truncated"]) is truncated


def test_another_tenant_sees_nothing(server, wire):
    wire.put(readings(["1"]))

    with Web(server.process.fresh_tenant()) as stranger:
        assert stranger.sql("SELECT * FROM meter_reads").json()["rows"] == []


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"{", 400, "Invalid JSON"),
        (b'{"sql": "\xff"}', 400, "Invalid JSON"),
        (b"{}", 422, "sql: Field required"),
        (b'{"sql": "SELECT 1", "limt": 1}', 422, "unknown key 'limt'"),
        (b'{"sql": "SELECT 1", "limit": -1}', 422, "limit"),
        (b'{"sql": "SELECT 1", "format": "csv"}', 422, "'json' or 'arrow_ipc'"),
        (b'{"sql": "SELECT 1", "as_of": "2025-07-01T00:00:00"}', 422, "as_of"),
        (b'{"sql": "SELECT 1", "as_of": "2999-01-01T00:00:00Z"}', 400, "as_of"),
        (b'{"sql": "SELECT nothing FROM meter_reads"}', 400, "nothing"),
        (b'{"sql": "DROP TABLE meter_reads"}', 400, ""),
        (b'{"sql": "SELECT 1 / (value - 1) FROM generate_series(1, 2)"}', 400, "zero"),
    ],
)
def test_a_wrong_request_is_refused(web, body, status, message):
    reply = web.post("/query/sql", data=body)

    assert (reply.status_code, reply.json()["reason"]) == (status, "INVALID_INPUT")
    assert message in reply.json()["message"]


@pytest.mark.parametrize(
    ("form", "parse"),
    [("json", json.loads), ("arrow_ipc", lambda body: pa.ipc.open_stream(body).read_all())],
)
def test_a_late_failure_cannot_pass_for_a_result(web, form, parse):
    reply = web.post("/query/sql", json={"sql": FAILS_LATE, "format": form}, stream=True)
    pieces = []
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        pieces.extend(reply.iter_content(None))
    body = b"".join(pieces)

    assert reply.status_code == 200
    assert "zero" in json.loads(body.splitlines()[-1])["message"]
    with pytest.raises((ValueError, OSError)):
        parse(body)


def test_a_limit_stops_the_query(server, web):
    assert web.sql(ENDLESS_ROWS, limit=1).json()["truncated"]
    await_queries(server, 0)


@pytest.mark.parametrize("query", [ENDLESS, ENDLESS_ROWS])
def test_a_query_stops_when_its_client_goes_away(server, query):
    body, address = json.dumps({"sql": query}), urlsplit(server.http)
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(
            f"POST /api/v1/query/sql HTTP/1.1\r\nHost: {address.netloc}\r\n"
            f"Authorization: Bearer {server.token}\r\nContent-Length: {len(body)}\r\n\r\n"
            f"{body}".encode()
        )
        await_queries(server, 1)

    await_queries(server, 0)


def test_queries_that_wait_for_their_turn_do_not_hold_up_those_that_run(server):
    def ask(number):
        with Web(server) as web:
            return web.sql(f"SELECT {number} AS n").json()["rows"][0]["n"]

    with ThreadPoolExecutor(60) as clients:
        assert list(clients.map(ask, range(60))) == list(range(60))
