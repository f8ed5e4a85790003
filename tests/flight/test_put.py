"""What DoPut takes, and what its receipt says."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from tests.flight.checks import counts, recast, rows
from tests.support.wire import MALO, MONDAY, OTHER_MALO, QUARTER, decimals, joined, readings

TEXTS = ("malo_id", "quantity_kwh", "obis_code", "quality", "sparte", "unit")
VALUES = [f"0.{slot % 7 + 1}" for slot in range(96)]


def test_a_path_and_four_columns_are_enough(wire):
    data = readings([1.5]).drop_columns("obis_code")
    descriptor = flight.FlightDescriptor.for_path("meter_reads")

    writer, replies = wire.client.do_put(descriptor, data.schema, wire.call)
    with writer:
        writer.write_table(data)
        writer.done_writing()
        receipt = json.loads(replies.read().to_pybytes())
        assert replies.read() is None

    [stored] = wire.get(columns=["delivery_id", "recorded_at"]).to_pylist()
    assert datetime.fromisoformat(receipt.pop("recorded_at")) == stored["recorded_at"]
    assert receipt == {
        "delivery_id": stored["delivery_id"],
        "replayed": False,
        "received": 1,
        "inserted": 1,
        "superseded": 0,
        "unchanged": 0,
        "shadowed": 0,
        "dropped": 0,
        "grades": {"A": 1, "B": 0, "C": 0, "F": 0},
        "findings": {},
        "hampel_outliers": 0,
        "warnings": [],
        "problems": [],
        "displaced_corrections": 0,
    }
    assert rows(wire.get()) == [(MALO, MONDAY, MONDAY + QUARTER, 1.5, "MEASURED", "STROM", None, 0)]


@pytest.mark.parametrize(
    "kind",
    [
        pa.decimal32(5, 2),
        pa.decimal64(12, 2),
        pa.decimal128(18, 6),
        pa.decimal128(38, 20),
        pa.decimal256(76, 40),
        pa.float32(),
        pa.float64(),
        pa.string(),
    ],
    ids=str,
)
def test_a_quantity_is_the_decimal_that_its_sender_wrote(wire, kind):
    wire.put(readings(pa.array(["0.1", "2.35", "-0.07"]).cast(kind)))

    assert wire.values() == decimals("0.1", "2.35", "-0.07")


@pytest.mark.parametrize("kind", [pa.int8(), pa.int64(), pa.uint64()], ids=str)
def test_ids_and_quantities_may_be_integers(wire, kind):
    wire.put(readings(pa.array([3], kind), malo_id=int(MALO)))

    assert wire.values(malo_ids=[MALO]) == [3]


def test_the_largest_and_smallest_values_survive_beside_each_other(wire):
    values = decimals("999999999999.999999", "0.000001", "-999999999999.999999", "2147.483648")
    wire.put(joined(readings(values), readings(decimals(1, 2, 3, 4), malo_id=OTHER_MALO)))

    assert wire.values() == [*values, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("unit", "zone"), [("s", "UTC"), ("ms", "Europe/Berlin"), ("us", "-05:00"), ("ns", "UTC")]
)
def test_times_have_any_unit_and_zone(wire, unit, zone):
    wire.put(recast(readings([1]), pa.timestamp(unit, zone), "dtm_from", "dtm_to"))

    assert rows(wire.get(columns=["dtm_from", "dtm_to"])) == [(MONDAY, MONDAY + QUARTER)]


@pytest.mark.parametrize("dictionary", [False, True])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
def test_strings_have_any_encoding(wire, kind, dictionary):
    plain = joined(
        readings(["1000", "2000"], quality=["MEASURED", "FAULTY"], sparte="STROM", unit="Wh"),
        readings(["3"], malo_id="W", obis_code=None, quality=None, sparte="WASSER", unit=None),
    ).combine_chunks()
    columns = {name: plain[name].chunk(0) for name in plain.column_names}
    for name in TEXTS:
        encoded = columns[name].dictionary_encode()
        columns[name] = (
            pa.DictionaryArray.from_arrays(
                encoded.indices.cast(pa.int8()), encoded.dictionary.cast(kind)
            )
            if dictionary
            else columns[name].cast(kind)
        )

    wire.put(pa.table(columns), batch_rows=2)

    assert rows(wire.get(columns=["malo_id", "value", "obis_code", "quality", "sparte"])) == [
        (MALO, 1, "1-0:1.29.0", "MEASURED", "STROM"),
        (MALO, 2, "1-0:1.29.0", "FAULTY", "STROM"),
        ("W", 3, None, "MEASURED", "WASSER"),
    ]


def test_each_batch_may_bring_its_own_dictionary(wire):
    compact = pa.dictionary(pa.int8(), pa.string())
    batches = [recast(readings([n], malo_id=f"M{n:03}"), compact, "malo_id") for n in range(200)]

    wire.put(pa.concat_tables(batches))

    assert rows(wire.get(columns=["malo_id", "value"])) == [(f"M{n:03}", n) for n in range(200)]


@pytest.mark.parametrize(
    ("quantity", "columns", "value", "unit"),
    [
        (1500, {"unit": "Wh"}, "1.5", "KWH"),
        (3.6, {"unit": "GJ", "sparte": "WAERME"}, "1000", "KWH"),
        (250, {"unit": "l", "sparte": "WASSER"}, "0.25", "M3"),
        (2, {"sparte": "WASSER"}, "2", "M3"),
        (2, {"sparte": "GAS", "unit": "m3", "brennwert_kwh_per_m3": 11}, "22", "KWH"),
        (
            1874,
            {"sparte": "GAS", "unit": "m³", "brennwert_kwh_per_m3": 11.316, "zustandszahl": 0.9427},
            "19991.069657",
            "KWH",
        ),
    ],
)
def test_quantities_are_stored_in_the_billing_unit(wire, quantity, columns, value, unit):
    wire.put(readings([quantity], obis_code=None, **columns))

    assert rows(wire.get(columns=["value", "unit"])) == [(Decimal(value), unit)]


def test_spellings_of_one_series_meet(wire):
    wire.put(readings([1], malo_id=" de-1 ", obis_code=" 01-00:01.08.00*255 "))

    assert counts(wire.put(readings([2], malo_id="DE-1", obis_code="1-0:1.8.0"))) == {
        "superseded": 1
    }
    assert wire.values(malo_ids=["de-1"], obis_codes=["01-0:1.8.0*255"]) == [2]


def test_shuffled_rows_come_back_series_by_series_in_time_order(wire):
    data = joined(*(readings(decimals(*VALUES * 2), malo_id=f"M{n:02}") for n in range(70)))

    wire.put(data.take(np.random.default_rng(1).permutation(len(data))), batch_rows=1000)

    stored = wire.get(columns=["malo_id", "dtm_from", "dtm_to", "value", "obis_code"])
    assert rows(stored) == rows(data)


def test_pushes_of_one_value_a_meter_read_back_as_series(wire):
    meters = [f"M{n:03}" for n in range(300)]
    expected = []
    for slot in range(6):
        # Some meters miss a push, and some are seen for the first time in a later one.
        present = [n for n in range(len(meters)) if (n + slot) % 5]
        start, values = MONDAY + slot * QUARTER, [Decimal(n * 10 + slot) / 1000 for n in present]
        ids = [meters[n] for n in present]
        push = readings(values, malo_id=ids, dtm_from=start, dtm_to=start + QUARTER)
        assert counts(wire.put(push)) == {"inserted": len(present)}
        expected += rows(push.select(["malo_id", "dtm_from", "quantity_kwh"]))

    stored = rows(wire.get(columns=["malo_id", "dtm_from", "value"]))

    order = list(dict.fromkeys(row[0] for row in stored))
    assert stored == sorted(expected, key=lambda row: (order.index(row[0]), row[1]))


def test_an_error_code_in_a_single_push_is_found(wire):
    findings = [
        wire.put(readings([value], start=MONDAY + slot * QUARTER))["findings"]
        for slot, value in enumerate([0.2, 4294967.295, 0.3])
    ]

    assert findings == [{}, {"V04": 1}, {}]


def test_the_receipt_accounts_for_every_row(wire):
    wire.put(readings([1.0, 1.0]), version="2025-07-08T00:00:00Z")
    wire.put(readings([1.0], start=MONDAY + 2 * QUARTER), version="2025-07-10T00:00:00Z")

    receipt = wire.put(readings([1.0, 2.0, 3.0, 4.0, None]), version="2025-07-09T00:00:00Z")

    assert counts(receipt) == dict.fromkeys(
        ["unchanged", "superseded", "shadowed", "inserted", "dropped"], 1
    )
    assert wire.values() == [1, 2, 1, 4]


def test_series_are_graded_and_findings_are_stored(wire):
    def day(malo_id, changes=(), without=()):
        values = [dict(changes).get(slot, value) for slot, value in enumerate(VALUES)]
        return readings(values, malo_id=malo_id).take([n for n in range(96) if n not in without])

    receipt = wire.put(
        joined(
            day("CLEAN"),
            day("ZEROS", changes=dict.fromkeys([10, 11, 12], "0")),
            day("SPIKE", changes={4: "4294967.295"}),
            day("HOLE", without=range(8, 13)),
        )
    )

    assert receipt["grades"] == {"A": 1, "B": 1, "C": 1, "F": 1}
    assert receipt["findings"] == {"V01": 1, "V04": 1, "V05": 1}
    assert receipt["hampel_outliers"] >= 1
    assert [(p["malo_id"], p["dtm_from"], p["reason"]) for p in receipt["problems"]] == [
        ("HOLE", "2025-07-07T01:15:00Z", "V01"),
        ("SPIKE", "2025-07-06T23:00:00Z", "V04"),
        ("ZEROS", "2025-07-07T01:00:00Z", "V05"),
    ]
    stored = rows(wire.get(columns=["malo_id", "findings"]))
    assert sorted(row for row in stored if row[1]) == [("HOLE", 1), ("SPIKE", 8), ("ZEROS", 16)]


def test_a_missing_pass_of_the_repeated_hour_is_found(wire):
    day = readings([0.5] * 100, start=datetime(2025, 10, 25, 22, tzinfo=UTC))

    assert wire.put(joined(day[:12], day[16:]))["findings"] == {"V01": 1, "V07": 1}


def test_unusable_rows_are_dropped_and_named(wire):
    values = ["1", None, "NaN", "inf", "1,5", "1e12", "2", "3"]
    ends = [MONDAY + slot * QUARTER for slot in (1, 2, 3, 4, 5, 6, 6, 8)]

    receipt = wire.put(readings(values, dtm_to=ends), batch_rows=3)

    assert counts(receipt) == {"inserted": 2, "dropped": 6}
    assert [(problem["row"], problem["reason"]) for problem in receipt["problems"][:6]] == [
        *((row, "QUANTITY") for row in range(1, 6)),
        (6, "INTERVAL"),
    ]
    assert wire.values() == [1, 3]


def test_problems_are_bounded_and_leave_room_for_a_rare_one(wire):
    receipt = wire.put(readings([None] * 500 + [-1.0] * 500 + [4294967.295]))

    assert (receipt["dropped"], receipt["findings"]["V03"]) == (500, 500)
    assert len(receipt["problems"]) <= 100
    assert {problem["reason"] for problem in receipt["problems"]} == {"QUANTITY", "V03", "V04"}


def test_doubtful_input_is_stored_with_a_warning(wire):
    gas_as_strom = {"obis_code": "7-1:99.33.17", "sparte": "STROM"}
    receipt = wire.put(readings([1], malo_id="41373559248", remark="x", **gas_as_strom))

    assert counts(receipt) == {"inserted": 1}
    for warning, phrase in zip(receipt["warnings"], ["remark", "check digit", "OBIS"], strict=True):
        assert phrase in warning


def test_a_stream_with_no_rows_gets_a_receipt(wire):
    assert wire.put(readings([1])[:0])["received"] == 0


def test_validating_gives_the_counts_and_leaves_the_session_free(wire):
    wire.put(readings([1]))

    receipt = wire.put(readings([2, 3]), validate_only=True, session_id="s")

    assert counts(receipt) == {"superseded": 1, "inserted": 1}
    assert (receipt["delivery_id"], receipt["recorded_at"]) == (None, None)
    assert wire.values() == [1]
    assert counts(wire.put(readings([4]), session_id="s")) == {"superseded": 1}


def test_a_yearly_amount_is_one_interval(wire):
    wire.put(readings([3500], step=timedelta(days=365)))

    assert rows(wire.get(columns=["dtm_to", "value"])) == [(MONDAY + timedelta(days=365), 3500)]
