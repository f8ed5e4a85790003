"""What a query demands of its tables, before anything is read."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from domain.calendar import EARLIEST_US, to_us
from edmd_flight.store.sql.demand import Demand, disjoint
from edmd_flight.store.sql.filters import table_uses
from edmd_flight.store.sql.session import plan_query, planning_session

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
ALL = Demand()


def at(text):
    return to_us(datetime.fromisoformat(text).replace(tzinfo=UTC))


def of(*malo_ids, **bounds):
    return Demand(malo_ids=frozenset(malo_ids), **bounds)


def uses(sql, *parameters):
    query = plan_query(planning_session(64, NOW), sql, [pa.scalar(value) for value in parameters])
    return table_uses(query.optimized_logical_plan())


MARCH, APRIL, MAY = at("2026-03-01"), at("2026-04-01"), at("2026-05-01")


@pytest.mark.parametrize(
    ("condition", "demand"),
    [
        (""""from" >= '2026-03-01' AND "from" < '2026-04-01'""", Demand(MARCH, APRIL)),
        (""""from" > '2026-03-01' AND "from" <= '2026-04-01'""", Demand(MARCH + 1, APRIL + 1)),
        (""""from" BETWEEN '2026-03-01' AND DATE '2026-04-01'""", Demand(MARCH, APRIL + 1)),
        ("""TIMESTAMP '2026-03-01T01:00:00+01:00' <= "from" """, Demand(from_us=MARCH)),
        (""""from" IN ('2026-03-01', '2026-04-01')""", Demand(MARCH, APRIL + 1)),
        (""""from" > '1900-01-01' AND "to" <= '2026-04-01'""", Demand(to_us=APRIL)),
        (""""from" < now() - INTERVAL '1 day'""", Demand(to_us=at("2026-03-09T12"))),
        (""""from" < current_date""", Demand(to_us=at("2026-03-10"))),
        (""""from" < gas_day_start('2026-03-29')""", Demand(to_us=at("2026-03-29T04"))),
        ("""berlin_day("from") = '2026-03-29'""", Demand(at("2026-03-28T23"), at("2026-03-29T22"))),
        (
            """gas_day("from") BETWEEN '2026-10-23' AND '2026-10-24'""",
            Demand(at("2026-10-23T04"), at("2026-10-25T05")),
        ),
        (
            """berlin_month("from") = '2026-03-01'""",
            Demand(at("2026-02-28T23"), at("2026-03-31T22")),
        ),
        ("""gas_month("from") > '2026-03-15'""", Demand(from_us=at("2026-04-01T04"))),
        ("""berlin_month("from") < '2026-03-15'""", Demand(to_us=at("2026-03-31T22"))),
        ("""berlin_day("from") BETWEEN '1900-01-01' AND '9999-12-31'""", ALL),
        ("malo_id = 'A' AND value > 1", of("A")),
        ("malo_id IN ('A', 'B', 'C', 'D', NULL) AND malo_id <> 'A'", of(*"ABCD")),
        ("(malo_id = 'A' AND value > 1) OR (malo_id = 'B' AND value > 2)", of("A", "B")),
        ("obis_code = 'X' OR obis_code IS NULL", Demand(obis_codes=frozenset(["X", ""]))),
        ("direction = 'export'", Demand(directions=frozenset(["export"]))),
        ("malo_id = 'A' OR value > 1", ALL),
        ("malo_id NOT IN ('A', 'B', 'C', 'D')", ALL),
        ("malo_id IN ('A', 'B', 'C', obis_code)", ALL),
        ("malo_id IS NOT NULL", ALL),
        ("lower(malo_id) = 'a'", ALL),
        (""""to" > '2026-03-01'""", ALL),
        ("""berlin_day("to") = '2026-03-01'""", ALL),
        (""""from" NOT BETWEEN '2026-03-01' AND '2026-04-01'""", ALL),
    ],
)
def test_a_condition_demands(condition, demand):
    use = uses(f"SELECT value FROM billable_energy WHERE {condition}")["billable_energy"]
    assert use.demands == [demand]


@pytest.mark.parametrize("march", ["2026-03-01", date(2026, 3, 1), NOW.replace(day=1, hour=0)])
def test_parameters_count_as_literals(march):
    sql = 'SELECT value FROM meter_reads WHERE malo_id = $1 AND "from" >= $2'
    assert uses(sql, "A", march)["meter_reads"].demands == [of("A", from_us=MARCH)]


@pytest.mark.parametrize(
    ("sql", "demands"),
    [
        (
            """SELECT value FROM meter_reads WHERE malo_id = 'A' AND "from" < '2026-03-01' UNION ALL
               SELECT value FROM meter_reads WHERE malo_id = 'B' AND "from" >= '2026-05-01'""",
            [of("A", to_us=MARCH), of("B", from_us=MAY)],
        ),
        (
            """SELECT 1 FROM meter_reads a JOIN meter_reads b USING (malo_id)
               WHERE a.malo_id = 'A' AND a."from" < '2026-04-01' AND b."from" < '2026-03-01'""",
            [of("A", to_us=APRIL)],
        ),
        (
            """SELECT value FROM meter_reads WHERE malo_id = 'A'
               AND value > (SELECT avg(value) FROM meter_reads WHERE "from" >= '2026-05-01')""",
            [of("A", to_us=MAY), Demand(from_us=MAY)],
        ),
        ("SELECT 1 FROM (SELECT * FROM meter_reads LIMIT 5) WHERE malo_id = 'A'", [ALL]),
        ("SELECT 1 FROM (SELECT sparte AS malo_id FROM meter_reads) WHERE malo_id = 'A'", [ALL]),
        ("""SELECT 1 FROM meter_reads WHERE berlin_month("from") = '2026-03-02'""", []),
    ],
)
def test_every_scan_is_covered(sql, demands):
    assert uses(sql)["meter_reads"].demands == demands


def test_only_the_tables_and_columns_in_use_are_demanded():
    [(table, use)] = uses(
        "SELECT sum(value) FROM (SELECT * FROM meter_reads) GROUP BY unit"
    ).items()
    assert (table, use.columns) == ("meter_reads", {"value", "unit"})


instants = st.integers(EARLIEST_US, EARLIEST_US + 30)
choices = st.none() | st.frozensets(st.sampled_from("AB"))


@given(st.lists(st.builds(Demand, instants, instants, choices, choices), max_size=12))
def test_a_demanded_row_is_supplied_exactly_once(demands):
    def matches(demand, start_us, malo_id, code):
        return not (demand & of(malo_id, obis_codes=frozenset(code))).is_empty and (
            demand.from_us <= start_us < demand.to_us
        )

    periods = disjoint(demands)
    for row in ((EARLIEST_US + n, m, c) for n in range(31) for m in "AB" for c in "AB"):
        supplied = sum(matches(period, *row) for period in periods)
        assert any(matches(demand, *row) for demand in demands) <= supplied <= 1
