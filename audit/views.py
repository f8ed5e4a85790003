"""Reads the month through every door that shows it. Locations are keyed by id and direction."""

import os
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

import pyarrow.compute as pc
import pyarrow.parquet as pq

from audit.doors import Refused
from tests.support.server import EDMD

DIRECTIONS = ("import", "export")


@dataclass(frozen=True)
class Views:
    name: str
    """That of the settlement which was frozen for it."""
    as_of: str
    billing: dict
    """The rows of the whole portfolio."""
    named_billing: dict
    """The rows that come when every location is named."""
    totals: dict[str, dict]
    """For each door that gives intervals, what they add up to."""
    lines: dict[tuple, list]
    groups: dict
    """The totals by supplier, balancing group, Sparte and direction."""
    work_items: list


def read_views(doors, month, malo_ids, name):
    frozen = doors.call("FreezeSettlement", name=name, **month.period)["settlement"]
    return Views(
        name=name,
        as_of=frozen["as_of"],
        billing=read_billing(doors, month),
        named_billing=read_billing(doors, month, malo_ids=malo_ids),
        totals={
            "DoGet": _by_direction(_do_get, doors, month),
            "SQL": _sql(doors, month),
            "edmd export": _by_direction(_export, doors, month),
        },
        lines=read_lines(doors, name),
        groups=_groups(doors, month),
        work_items=_work_items(doors),
    )


def key_of(row):
    return row["malo_id"], row["direction"].lower()


def group_of(row):
    return row["supplier"], row["balancing_group"], row["sparte"], row["direction"].lower()


def read_billing(doors, month, **ticket):
    return {key_of(row): row for row in _figures(doors, month, "billing_periods", **ticket)}


def read_lines(doors, name):
    lines = defaultdict(list)
    for line in doors.wire.get(table="settlement_lines", name=name).to_pylist():
        lines[key_of(line)].append(line)
    return dict(lines)


def read_diff(doors, name):
    return {key_of(row) for row in doors.wire.get(table="settlement_diff", name=name).to_pylist()}


def _figures(doors, month, table, **ticket):
    for direction in DIRECTIONS:
        rows = doors.wire.get(table=table, direction=direction, **month.period, **ticket)
        yield from rows.to_pylist()


def _groups(doors, month):
    return {group_of(row): row["total_kwh"] for row in _figures(doors, month, "group_sums")}


def _by_direction(read, doors, month):
    """Adds up intervals. They are read for both the month and the gas month, and then cut."""
    totals, start, end = {}, month.span().start, month.span("GAS").end
    for direction in DIRECTIONS:
        rows = read(doors, direction, start, end)
        in_gas_month = pc.greater_equal(rows["dtm_from"], month.span("GAS").start)
        in_month = pc.less(rows["dtm_from"], month.span().end)
        rows = rows.filter(pc.if_else(pc.equal(rows["sparte"], "GAS"), in_gas_month, in_month))
        for row in rows.group_by("malo_id").aggregate([("value", "sum")]).to_pylist():
            totals[row["malo_id"], direction] = row["value_sum"]
    return totals


def _do_get(doors, direction, start, end):
    columns = ["malo_id", "sparte", "dtm_from", "value"]
    return doors.wire.get(registers=direction, from_=start, to=end, columns=columns)


def _export(doors, direction, start, end):
    server = doors.server
    file = server.process.directory / f"{server.tenant}.parquet"
    options = ["--registers", direction, "--from", start.isoformat(), "--to", end.isoformat()]
    export = subprocess.run(
        [EDMD, "export", "--url", server.url, "-o", file, *options],
        env=os.environ | {"EDMD_TOKEN": server.token},
        capture_output=True,
        text=True,
    )
    if export.returncode:
        raise Refused(f"edmd export failed: {export.stderr}")
    return pq.read_table(file)


def _sql(doors, month):
    query = f"""
        SELECT malo_id, direction, CAST(sum(value) AS VARCHAR) AS total FROM billable_energy
        WHERE CASE sparte WHEN 'GAS' THEN gas_month("from") ELSE berlin_month("from") END
            = '{month.first}'
        GROUP BY malo_id, direction
    """
    rows = doors.post("/query/sql", json={"sql": query})["rows"]
    return {key_of(row): Decimal(row["total"]) for row in rows}


def _work_items(doors):
    items, request = [], {"refresh": True, "page_size": 1000}
    while True:
        page = doors.call("ListWorkItems", **request)
        items += page["work_items"]
        if not page.get("next_page_token"):
            return items
        request["page_token"] = page["next_page_token"]
