"""A function for each door that reads. It gives the instant that was read, and the whole answer.

A query has `locations` (None for all), `start`, `end` and `as_of_us` (None for the latest).
"""

import pyarrow as pa

from tests.support.web import ARROW
from torture.portfolio import instant, millionths, to_us

_COLUMNS = ["malo_id", "obis_code", "dtm_from", "dtm_to", "value", "quality"]
_ROWS = 'SELECT malo_id, obis_code, "from", "to", value, quality FROM meter_reads WHERE {}'
_TOTALS = "SELECT malo_id, sum(value) FROM billable_energy WHERE direction = 'import' AND {}"


def flight_get(connection, query):
    return _rows(connection.wire.get(columns=_COLUMNS, **_ticket(query)))


def http_table(connection, query):
    ticket = _ticket(query) | {"columns": _COLUMNS}
    reply = connection.site.post(
        "/api/v1/tables/meter_reads", json=ticket, headers={"Accept": ARROW}
    )
    return _rows(pa.ipc.open_stream(reply.content).read_all())


def flight_sql_rows(connection, query):
    with connection.cursor(as_of=_ticket(query).get("as_of")) as cursor:
        cursor.execute(_ROWS.format(_condition(query)))
        return _rows(cursor.fetch_arrow_table())


def billing_periods(connection, query):
    table = connection.wire.get(table="billing_periods", **_ticket(query))
    return _as_of_us(table), _totals(table.select(["malo_id", "total_kwh"]).to_pylist())


def http_sql_totals(connection, query):
    sql = f"{_TOTALS.format(_condition(query))} GROUP BY malo_id"
    request = {"sql": sql, "as_of": _ticket(query).get("as_of")}
    answer = connection.site.post("/api/v1/query/sql", json=request).json()
    return to_us(answer["as_of"]), _totals(answer["rows"])


BY_SHAPE = {
    "rows": (flight_get, http_table, flight_sql_rows),
    "totals": (billing_periods, http_sql_totals),
}
SHAPES = {door: shape for shape, doors in BY_SHAPE.items() for door in doors}


def _ticket(query):
    ticket = {"from": instant(query["start"]).isoformat(), "to": instant(query["end"]).isoformat()}
    if query["locations"]:
        ticket["malo_ids"] = query["locations"]
    if query["as_of_us"]:
        ticket["as_of"] = instant(us=query["as_of_us"]).isoformat()
    return ticket


def _condition(query):
    ticket = _ticket(query)
    during = f""""from" >= '{ticket["from"]}' AND "from" < '{ticket["to"]}'"""
    named = ", ".join(f"'{location}'" for location in query["locations"] or ())
    return f"{during} AND malo_id IN ({named})" if named else during


def _rows(table):
    locations, obis_codes, starts, ends, values, qualities = table.columns
    seconds = [times.cast(pa.timestamp("s", "UTC")).cast(pa.int64()) for times in (starts, ends)]
    columns = [column.to_pylist() for column in (locations, obis_codes, *seconds)]
    columns += [map(millionths, values.to_pylist()), qualities.to_pylist()]
    return _as_of_us(table), list(zip(*columns, strict=True))


def _totals(rows):
    return [(location, millionths(total)) for location, total in map(dict.values, rows)]


def _as_of_us(table):
    return to_us(table.schema.metadata[b"as_of"].decode())
