"""The comparison with other databases accepts the right answer, and no other."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from bench.peers.answers import EXPORT, check_billing, check_export, millionths
from bench.peers.loads import Load, Stage, right_answer

WHOLE = Load(meters=300, days=range(2))
LOAD = WHOLE.of_meters(200)


def exported(stage):
    rows = pa.concat_tables(LOAD.deliveries(stage))
    rows = rows.append_column("sparte", pa.repeat("STROM", len(rows)))
    rows = rows.append_column("pid", pa.array(np.zeros(len(rows), np.int32)))
    return rows.select(EXPORT.names).sort_by([("malo_id", "descending"), ("dtm_from", "ascending")])


@pytest.fixture(scope="module")
def rows():
    return exported(Stage.IN_FORCE)


def compare(rows):
    check_export("it", rows.to_batches(5_000), right_answer(WHOLE, Stage.IN_FORCE), LOAD.ids)


def with_first(rows, name, *cells):
    column = pa.chunked_array([pa.array(cells, rows[name].type), *rows[name][len(cells) :].chunks])
    return rows.set_column(rows.schema.get_field_index(name), name, column)


def with_values_swapped(rows):
    first, second = rows["quantity_kwh"][:2].to_pylist()
    return with_first(rows, "quantity_kwh", second, first)


WRONG = {
    "a lost row": (lambda rows: rows[1:], "count"),
    "a doubled row": (lambda rows: pa.concat_tables([rows[:1], rows]), "count"),
    "no rows": (lambda rows: rows[:0], "count"),
    "a millionth more": (
        lambda rows: with_first(rows, "quantity_kwh", rows["quantity_kwh"][0].as_py() + 1e-6),
        "sum",
    ),
    "no corrections": (lambda rows: exported(Stage.FIRST), "count|sum"),
    "swapped values": (with_values_swapped, "checksum"),
    "swapped rows": (lambda rows: pa.concat_tables([rows[1:2], rows[:1], rows[2:]]), "checksum"),
    "another quality": (lambda rows: with_first(rows, "quality", "FAULTY"), "checksum"),
    "another end": (lambda rows: with_first(rows, "dtm_to", WHOLE.end), "checksum"),
    "a null": (lambda rows: with_first(rows, "obis_code", None), "null"),
    "a stranger": (lambda rows: with_first(rows, "malo_id", "41373559241"), "nobody asked"),
    "a lost column": (lambda rows: rows.drop_columns("pid"), "other columns"),
    "meters by turns": (
        lambda rows: pa.concat_tables(
            rows.filter(day)
            for day in (
                pc.field("dtm_from") < WHOLE.of_days(slice(1)).end,
                pc.field("dtm_from") >= WHOLE.of_days(slice(1)).end,
            )
        ),
        "splits",
    ),
}


def test_a_share_of_the_meters_is_right_in_any_order_of_meters(rows):
    assert "CORRECTED" in rows["quality"].unique().to_pylist()
    compare(rows)


@pytest.mark.parametrize(("spoil", "complaint"), WRONG.values(), ids=WRONG)
def test_a_wrong_export_ends_the_run(rows, spoil, complaint):
    with pytest.raises(SystemExit, match=complaint):
        compare(spoil(rows))


@pytest.mark.parametrize("column", ["sum", "maximum"])
def test_a_wrong_bill_ends_the_run(rows, column):
    values = pa.table({"malo_id": rows["malo_id"], "value": millionths(rows["quantity_kwh"])})
    bill = values.group_by("malo_id").aggregate([("value", "sum"), ("value", "max")])
    bill = bill.rename_columns({"value_sum": "sum", "value_max": "maximum"})
    right = right_answer(WHOLE, Stage.IN_FORCE)
    check_billing("it", bill, right, LOAD.ids)
    with pytest.raises(SystemExit, match=column):
        check_billing("it", with_first(bill, column, bill[column][0].as_py() + 1), right, LOAD.ids)
    with pytest.raises(SystemExit, match="other meters"):
        check_billing("it", bill[1:], right, LOAD.ids)
