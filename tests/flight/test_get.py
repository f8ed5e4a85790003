"""DoGet, GetFlightInfo and ListFlights."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import flight

from tests.flight.checks import as_of, counts, rows
from tests.support.wire import MALO, MONDAY, OTHER_MALO, PROFILE, QUARTER, Wire, joined, readings

INSTANT, TEXT = pa.timestamp("us", "UTC"), pa.string()
DEFAULT_TYPES = {
    "malo_id": TEXT,
    "dtm_from": INSTANT,
    "dtm_to": INSTANT,
    "quantity_kwh": pa.float64(),
    "quality": TEXT,
    "sparte": TEXT,
    "obis_code": TEXT,
    "pid": pa.int32(),
}
ALL_TYPES = DEFAULT_TYPES | {
    "value": pa.decimal128(18, 6),
    "unit": TEXT,
    "findings": pa.uint16(),
    "source": TEXT,
    "sender_mp_id": TEXT,
    "allocation_version": TEXT,
    "delivery_id": TEXT,
    "recorded_at": INSTANT,
}
PORTFOLIO = joined(
    readings([10], malo_id=MALO),
    readings([6, 7], obis_code="1-0:1.29.1"),
    readings([4, 5], obis_code="1-0:1.29.2"),
    readings([3], obis_code="1-0:2.29.0"),
    readings([2], obis_code="1-0:3.29.0"),
    readings(
        [20, 30, 99], malo_id=OTHER_MALO, obis_code=None, quality=[None, "ESTIMATED", "FAULTY"]
    ),
)
METERS = [f"M{number:04}" for number in range(1500)]
SLOTS = 4 * 96


def types_of(schema):
    return list(zip(schema.names, schema.types, strict=True))


def read_plan(wire, plan):
    return [wire.client.do_get(end.ticket, wire.call).read_all() for end in plan.endpoints]


@pytest.fixture(scope="module")
def portfolio(shared_process):
    wire = Wire(shared_process.fresh_tenant())
    wire.put(PORTFOLIO)
    return wire


@pytest.fixture(scope="module")
def bulk(shared_process):
    """More intervals than the server reads in one step. The nth holds n millionths."""
    count = len(METERS) * SLOTS
    starts = int(MONDAY.timestamp()) + 900 * (np.arange(count) % SLOTS)
    seconds = pa.timestamp("s", "UTC")
    wire = Wire(shared_process.fresh_tenant())
    columns = {
        "malo_id": pa.array(METERS).take(np.arange(count) // SLOTS),
        "dtm_from": pa.array(starts, seconds),
        "dtm_to": pa.array(starts + 900, seconds),
        "value": np.arange(count) / 10**6,
    }
    wire.put(pa.table(columns))
    return wire


@pytest.mark.parametrize("malo_id", [MALO, "ABSENT"])
def test_columns_have_their_promised_types_even_with_no_rows(portfolio, malo_id):
    backwards = list(ALL_TYPES.items())[::-1]

    default = portfolio.get(malo_ids=[malo_id])
    chosen = portfolio.get(malo_ids=[malo_id], columns=[name for name, _ in backwards])

    assert types_of(default.schema) == list(DEFAULT_TYPES.items())
    assert types_of(chosen.schema) == backwards


@pytest.mark.parametrize(
    ("ticket", "values"),
    [
        ({}, [10, 6, 7, 4, 5, 3, 2, 20, 30, 99]),
        ({"malo_ids": [OTHER_MALO, int(OTHER_MALO), "ABSENT"]}, [20, 30, 99]),
        ({"malo_ids": []}, []),
        ({"obis_codes": [PROFILE, "1-0:2.29.0"]}, [10, 3]),
        ({"obis_codes": [None]}, [20, 30, 99]),
        ({"obis_codes": []}, []),
        ({"from": MONDAY + QUARTER}, [7, 5, 30, 99]),
        ({"from": "2025-07-07T00:15:01+02:00"}, [99]),
        ({"to": MONDAY + QUARTER}, [10, 6, 4, 3, 2, 20]),
        ({"to": MONDAY + timedelta(seconds=1)}, [10, 6, 4, 3, 2, 20]),
        ({"from": MONDAY, "to": MONDAY}, []),
        ({"from": "0001-01-01t00:00:00z", "to": "9999-12-31T23:59:59Z", "malo_ids": []}, []),
        ({"billable_only": True, "malo_ids": [OTHER_MALO]}, [20, 30]),
        ({"registers": "import", "malo_ids": [MALO]}, [10, 7, 5]),
        ({"registers": "import", "malo_ids": [OTHER_MALO]}, [20, 30]),
        ({"registers": "import", "obis_codes": ["1-0:1.29.1"]}, [7]),
        ({"registers": "export"}, [3]),
    ],
    ids=str,
)
def test_a_ticket_selects_the_same_rows_as_its_plan(portfolio, ticket, values):
    plan = portfolio.plan(columns=["value"], partitions=4, **ticket)

    assert portfolio.values(**ticket) == values
    assert pa.concat_tables(read_plan(portfolio, plan))["value"].to_pylist() == values


def test_each_row_names_the_delivery_that_it_came_from(wire):
    first = wire.put(readings([1, 2]), source="MSCONS", sender_mp_id="9900000000003", pid=13025)
    second = wire.put(readings([3]), source="SMGW")
    third = wire.put(readings([4], malo_id=OTHER_MALO))

    def stamps(receipt):
        return receipt["delivery_id"], datetime.fromisoformat(receipt["recorded_at"])

    columns = ["value", "source", "sender_mp_id", "pid", "allocation_version"]
    assert rows(wire.get(columns=[*columns, "delivery_id", "recorded_at"])) == [
        (3, "DIRECT_PUSH", None, 0, "INITIAL", *stamps(second)),
        (2, "MSCONS", "9900000000003", 13025, "INITIAL", *stamps(first)),
        (4, "API_IMPORT", None, 0, "INITIAL", *stamps(third)),
    ]


def test_compact_encodes_every_string_and_changes_no_row(portfolio):
    plain = portfolio.get(columns=list(ALL_TYPES))
    compact = portfolio.get(columns=list(ALL_TYPES), encoding="compact")

    assert [pa.types.is_dictionary(kind) for kind in compact.schema.types] == [
        kind == TEXT for kind in ALL_TYPES.values()
    ]
    assert rows(compact) == rows(plain)


@pytest.mark.parametrize("encoding", ["plain", "compact"])
@pytest.mark.parametrize("columns", [DEFAULT_TYPES, ALL_TYPES], ids=["default", "all"])
def test_an_export_is_valid_input_for_another_tenant(wire, shared_process, columns, encoding):
    wire.put(PORTFOLIO)
    wire.put(readings([250, 1], malo_id="WATER", obis_code=None, sparte="WASSER", unit="l"))
    wire.put(readings([1.5], malo_id="GAS", obis_code="7-20:99.33.17", sparte="GAS"))
    wire.put(readings([40], malo_id="PEAK", obis_code="1-1:1.6.0"))
    exported = wire.get(columns=list(columns), encoding=encoding)
    other = Wire(shared_process.fresh_tenant())

    assert counts(wire.put(exported)) == {"unchanged": 14}
    assert other.put(exported)["warnings"] == []

    compared = [*DEFAULT_TYPES, "value", "unit"]
    assert set(rows(other.get(columns=compared))) == set(rows(wire.get(columns=compared)))


@pytest.mark.parametrize("encoding", ["plain", "compact"])
def test_a_large_read_is_whole_and_comes_in_small_messages(bulk, encoding):
    table = bulk.get(columns=list(ALL_TYPES), encoding=encoding)

    places = np.arange(len(METERS) * SLOTS)
    assert np.array_equal(table["quantity_kwh"], places / 10**6)
    assert table["malo_id"].cast(TEXT).combine_chunks() == pa.array(METERS).take(places // SLOTS)
    assert pc.sum(table["value"]).as_py() * 10**6 == int(places.sum())
    assert max(map(pa.ipc.get_record_batch_size, table.to_batches())) < 4 * 2**20


@pytest.mark.parametrize("selection", [{}, {"malo_ids": METERS[::2]}, {"registers": "import"}])
def test_partitions_are_disjoint_even_and_complete(bulk, selection):
    query = {"columns": ["malo_id", "value"], **selection}

    plan = bulk.plan(partitions=7, **query)

    parts, whole = read_plan(bulk, plan), bulk.get(**query)
    assert len(parts) == 7
    assert max(map(len, parts)) < 1.1 * min(map(len, parts))
    assert pa.concat_tables(parts) == whole
    assert all(part.schema.equals(plan.schema, check_metadata=True) for part in parts)
    assert json.loads(plan.app_metadata) == {"estimated_rows": len(whole)}


def test_a_plan_names_each_location_once(bulk):
    plan = bulk.plan(malo_ids=METERS, partitions=64)

    tickets = [json.loads(endpoint.ticket.ticket) for endpoint in plan.endpoints]
    assert [malo_id for ticket in tickets for malo_id in ticket["malo_ids"]] == METERS


def test_a_plan_keeps_its_instant_while_deliveries_arrive(wire):
    receipt = wire.put(joined(readings([1]), readings([2], malo_id=OTHER_MALO)))
    plan = wire.plan(partitions=2, columns=["value"])

    wire.put(joined(readings([3, 4]), readings([5], malo_id="NEW")))

    assert [part["value"].to_pylist() for part in read_plan(wire, plan)] == [[1], [2]]
    assert as_of(plan.schema) == receipt["recorded_at"]


def test_a_read_under_way_does_not_see_a_later_delivery(bulk):
    reader = bulk.open_get(columns=list(ALL_TYPES))
    first = reader.read_chunk().data
    last = bulk.get(malo_ids=METERS[-1:], columns=["malo_id", "dtm_from", "dtm_to", "value"])

    # The values stay as they are, for the sake of the other tests.
    receipt = bulk.put(last)

    rest = reader.read_all()
    assert len(first) + len(rest) == len(METERS) * SLOTS
    assert receipt["delivery_id"] not in rest["delivery_id"].unique().to_pylist()


def test_listed_flights_can_be_described_and_read(wire):
    wire.put(readings([1]))
    wire.put(readings([2]), table="esa_typ2_reads")

    listed = {info.descriptor.path[0]: info for info in wire.client.list_flights(options=wire.call)}

    for name, value in ((b"meter_reads", 1), (b"esa_typ2_reads", 2)):
        path = flight.FlightDescriptor.for_path(name)
        assert wire.client.get_schema(path, wire.call).schema == listed[name].schema
        for info in (listed[name], wire.client.get_flight_info(path, wire.call)):
            [table] = read_plan(wire, info)
            assert table.schema == info.schema
            assert table["quantity_kwh"].to_pylist() == [value]


def test_typ2_values_and_billing_values_never_meet(server, wire):
    typ2 = {"table": "esa_typ2_reads"}
    wire.put(readings([1]), session_id="s")

    assert counts(wire.put(readings([2, 3]), session_id="s", pid=13027, **typ2)) == {"inserted": 2}

    assert wire.values() == wire.values(registers="import") == [1]
    assert wire.values(**typ2) == [2, 3]
    assert server.sql(f"SELECT slots FROM typ2_tiles WHERE tenant = '{server.tenant}'") == [
        {"slots": 2}
    ]


def test_a_read_before_the_first_delivery_is_empty(portfolio):
    table = portfolio.get(as_of=datetime(2020, 1, 1, tzinfo=UTC))

    assert (len(table), as_of(table.schema)) == (0, "2020-01-01T00:00:00Z")
