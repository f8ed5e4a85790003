"""SQL over archived readings, against DuckDB on the same Parquet files."""

import time

import psutil

from bench.baselines import duckdb_on_files
from bench.data import SLOTS_A_DAY, malo_ids, portfolio
from bench.report import Figure, median_seconds, millions
from bench.rig import check
from edmd_client import Client
from tests.support.wire import Wire

METERS = 10_000
METERS_A_DELIVERY = 1_000
SLOTS = 62 * SLOTS_A_DAY
"""July and August."""
ROWS = METERS * SLOTS
JULY = """"from" >= '2025-06-30T22:00:00Z' AND "from" < '2025-07-31T22:00:00Z'"""

ONE_MONTH = f"SELECT malo_id, sum(value) FROM readings WHERE {JULY} GROUP BY 1 ORDER BY 1"
EACH_MONTH = 'SELECT malo_id, berlin_month("from"), sum(value) FROM {} GROUP BY 1, 2 ORDER BY 1, 2'
# DuckDB is spared the calendar: it groups by the files' own column.
EACH_STORED_MONTH = "SELECT malo_id, month, sum(value) FROM readings {} GROUP BY 1, 2 ORDER BY 1, 2"
ONE_DAY = f"""
    SELECT count(*) FROM (SELECT DISTINCT "from", value FROM meter_reads
    WHERE malo_id = '{malo_ids(500, 1)[0]}' AND berlin_day("from") = '2025-07-15')
"""


def measure(rig):
    with rig.server() as server, Client(server.url, server.token) as client:
        _archive(server, [0])
        small_secs = _one_day_seconds(client)
        _archive(server, range(METERS_A_DELIVERY, METERS, METERS_A_DELIVERY))
        large_secs = _one_day_seconds(client)
        detail = f"{1000 * large_secs:.0f} ms against {1000 * small_secs:.0f} ms"
        name = "SQL for one MaLo and day ÷ the same in a tenth of the store"
        yield Figure(name, large_secs / small_secs, "×", detail, at_most=1.5)
        with duckdb_on_files(server) as duck:
            yield from _monthly_sums(server, client, duck)


def _archive(server, first_meters):
    wire = Wire(server)
    for first in first_meters:
        wire.put(portfolio(METERS_A_DELIVERY, SLOTS, first_meter=first))
    wire.archive()


def _one_day_seconds(client):
    check(client.sql(ONE_DAY).table[0][0].as_py() == SLOTS_A_DAY, "the day is not whole")
    return median_seconds(lambda: client.sql(ONE_DAY), repeats=15)


def _monthly_sums(server, client, duck):
    billable = "WHERE quality NOT IN ('FAULTY', 'UNKNOWN') AND direction = 'import'"
    for name, rows, ours, theirs in [
        (
            "One month's sum per MaLo",
            ROWS // 2,
            ONE_MONTH.replace("readings", "meter_reads"),
            ONE_MONTH,
        ),
        (
            "Monthly sums per MaLo",
            ROWS,
            EACH_MONTH.format("meter_reads"),
            EACH_STORED_MONTH.format(""),
        ),
        (
            "Monthly billable sums per MaLo",
            ROWS,
            EACH_MONTH.format("billable_energy WHERE direction = 'import'"),
            EACH_STORED_MONTH.format(billable),
        ),
    ]:
        answer = client.sql(ours)
        check(not answer.touched_hot_tier, "not all was archived")
        expected = duck.sql(theirs).fetchall()
        check(len(expected) >= METERS, "DuckDB found too few locations")
        check(
            [tuple(row.values()) for row in answer.table.to_pylist()] == expected, f"{name} differs"
        )
        secs, cpu_secs = _cost(server, lambda sql=ours: client.sql(sql))
        duck_secs, duck_cpu_secs = _cost(server, lambda sql=theirs: duck.sql(sql).to_arrow_table())
        detail = (
            f"{millions(rows / secs)} against {millions(rows / duck_secs)}; "
            f"{cpu_secs:.2f} s of CPU against {duck_cpu_secs:.2f} s"
        )
        yield Figure(f"{name}, time ÷ DuckDB's", secs / duck_secs, "×", detail, at_most=2)


def _cost(server, work, repeats=5):
    """The median time, and the mean CPU time of this process, the server and its queries."""
    before = _cpu_seconds(server)
    secs = median_seconds(work, repeats)
    return secs, (_cpu_seconds(server) - before) / repeats


def _cpu_seconds(server):
    """A query's time passes to its parent, the fork server, once its process has ended."""
    process = psutil.Process(server.process.popen.pid)
    while len(process.children(recursive=True)) > len(process.children()):
        time.sleep(0.01)
    family = [process, *process.children()]
    return time.process_time() + sum(sum(member.cpu_times()[:4]) for member in family)
