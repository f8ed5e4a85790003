"""DoPut and DoGet on the hot tier, with full validation and durable commits."""

import statistics
import uuid

from bench.baselines import copy_rate, drain, export_ratio
from bench.data import SLOTS_A_DAY, malo_ids, portfolio, watt_hours
from bench.report import REPEATS, Figure, millions, seconds
from bench.rig import check, peak_mib
from tests.support.wire import Wire

METERS = 20_000
SLOTS = 7 * SLOTS_A_DAY
ROWS = METERS * SLOTS
PUSHING_METERS = 50_000


def measure(rig):
    baseline = copy_rate(rig)
    yield from _whole_days(rig, baseline)
    yield from _single_values(rig, baseline)


def week():
    """Two deliveries, because the whole is past the limit for one."""
    return [portfolio(METERS // 2, SLOTS, first_meter=first) for first in (0, METERS // 2)]


def put_rate(wire, deliveries, counted_as="inserted"):
    def put_all():
        for rows in deliveries:
            receipt = wire.put(rows, session_id=str(uuid.uuid4()))
            check(receipt[counted_as] == len(rows), f"not every row was {counted_as}")

    return sum(map(len, deliveries)) / seconds(put_all)


def check_total(wire, deliveries, **ticket):
    stream = wire.open_get(columns=["quantity_kwh"], **ticket)
    exported = sum(watt_hours(chunk.data) for chunk in stream)
    check(exported == sum(map(watt_hours, deliveries)), "the export has another total")


def export_figure(name, wire, rows, at_least=None, **ticket):
    rate, bare = export_ratio(wire, rows, **ticket)
    detail = f"{millions(rate)} against {millions(bare)}"
    return Figure(f"{name} ÷ bare Flight", 100 * rate / bare, " %", detail, at_least=at_least)


def _whole_days(rig, baseline):
    deliveries, rates = week(), []
    for _ in range(REPEATS - 1):
        with rig.server() as server:
            rates.append(put_rate(Wire(server), deliveries))
    with rig.server() as server:
        rate = statistics.median([*rates, put_rate(Wire(server), deliveries)])
        detail = f"{millions(rate)} against {millions(baseline)}"
        yield Figure("DoPut of whole days ÷ COPY", rate / baseline, "×", detail, at_least=7)
        yield _size_figure("whole days", server, ROWS, at_most=16)
        check_total(Wire(server), deliveries)
        yield export_figure("DoGet", Wire(server), ROWS, at_least=25)
        yield _memory_figure(server)
        again = put_rate(Wire(server), deliveries, counted_as="unchanged")
        yield Figure("Sending the week again ÷ the first time", again / rate, "×", millions(again))


def _single_values(rig, baseline):
    with rig.server() as server:
        wire = Wire(server)
        rounds = [portfolio(PUSHING_METERS, 1, first_slot=slot) for slot in range(SLOTS_A_DAY)]
        rates = [put_rate(wire, [rows]) for rows in rounds]
        rate = statistics.harmonic_mean(rates)
        first, last = (millions(statistics.median(ten)) for ten in (rates[:10], rates[-10:]))
        detail = f"{millions(rate)} over a day; first ten rounds {first}, last ten {last}"
        yield Figure("DoPut of one value each ÷ COPY", rate / baseline, "×", detail, at_least=0.15)
        yield _size_figure("single values", server, PUSHING_METERS * SLOTS_A_DAY)
        check_total(wire, rounds)
        yield export_figure("DoGet of single values", wire, PUSHING_METERS * SLOTS_A_DAY)


def _size_figure(name, server, rows, at_most=None):
    [size] = server.sql(
        "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
    )
    detail = "all tables and indexes"
    return Figure(
        f"PostgreSQL per interval, {name}", size["sum"] / rows, " B", detail, None, at_most
    )


def _memory_figure(server):
    quarter = malo_ids(0, METERS // 4).to_pylist()
    small = peak_mib(server, lambda: drain(Wire(server).open_get(malo_ids=quarter)))
    large = peak_mib(server, lambda: drain(Wire(server).open_get()))
    detail = f"{large:.0f} MiB against {small:.0f} MiB"
    return Figure(
        "Memory of an export ÷ that of a quarter of it", large / small, "×", detail, None, 1.15
    )
