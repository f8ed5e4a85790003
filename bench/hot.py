"""Whether an export from the hot tier needs more memory as it grows. Its speed is in `peers`."""

import uuid

from bench.baselines import drain
from bench.data import SLOTS_A_DAY, malo_ids, portfolio, watt_hours
from bench.report import Figure, seconds
from bench.rig import check, peak_mib
from tests.support.wire import Wire

METERS = 20_000
SLOTS = 7 * SLOTS_A_DAY
ROWS = METERS * SLOTS


def measure(rig):
    deliveries = week()
    with rig.server() as server:
        put_rate(Wire(server), deliveries)
        check_total(Wire(server), deliveries)
        yield _memory_figure(server)


def week():
    """Two deliveries, because the whole is past the limit for one."""
    return [portfolio(METERS // 2, SLOTS, first_meter=first) for first in (0, METERS // 2)]


def put_rate(wire, deliveries):
    def put_all():
        for rows in deliveries:
            receipt = wire.put(rows, session_id=str(uuid.uuid4()))
            check(receipt["inserted"] == len(rows), "not every row was inserted")

    return sum(map(len, deliveries)) / seconds(put_all)


def check_total(wire, deliveries, **ticket):
    stream = wire.open_get(columns=["quantity_kwh"], **ticket)
    exported = sum(watt_hours(chunk.data) for chunk in stream)
    check(exported == sum(map(watt_hours, deliveries)), "the export has another total")


def _memory_figure(server):
    quarter = malo_ids(0, METERS // 4).to_pylist()
    small = peak_mib(server, lambda: drain(Wire(server).open_get(malo_ids=quarter)))
    large = peak_mib(server, lambda: drain(Wire(server).open_get()))
    detail = f"{large:.0f} MiB against {small:.0f} MiB"
    return Figure(
        "Memory of an export ÷ that of a quarter of it", large / small, "×", detail, None, 1.15
    )
