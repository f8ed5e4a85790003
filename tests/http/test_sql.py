"""POST /api/v1/query/sql."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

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
    ("body", "message"),
    [
        (b"", "Invalid JSON"),
        (b'{"sql": "\xff"}', "Invalid JSON"),
        (b"{}", "sql: Field required"),
        (b'{"sql": "SELECT 1", "limt": 1}', "unknown key 'limt'"),
        (b'{"sql": "SELECT 1", "limit": -1}', "limit"),
        (b'{"sql": "SELECT 1", "format": "csv"}', "'json' or 'arrow_ipc'"),
        (b'{"sql": "SELECT 1", "as_of": "2025-07-01T00:00:00"}', "as_of"),
        (b'{"sql": "SELECT 1", "as_of": "2999-01-01T00:00:00Z"}', "as_of"),
        (b'{"sql": "SELECT nothing FROM meter_reads"}', "nothing"),
        (b'{"sql": "DROP TABLE meter_reads"}', ""),
        (b'{"sql": "SELECT 1 / (value - 1) FROM generate_series(1, 2)"}', "zero"),
    ],
)
def test_a_wrong_request_gets_400(web, body, message):
    reply = web.post("/query/sql", data=body)

    assert (reply.status_code, reply.json()["reason"]) == (400, "INVALID_INPUT")
    assert message in reply.json()["message"]
