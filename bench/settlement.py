"""Billing periods of a portfolio's month: their speed from the hot tier, and their memory."""

from bench.baselines import drain
from bench.data import SLOTS_A_DAY, malo_ids, portfolio
from bench.report import Figure, median_seconds, millions
from bench.rig import check, peak_mib
from tests.support.wire import Wire

METERS = 10_000
METERS_A_DELIVERY = 2_500
SLOTS = 31 * SLOTS_A_DAY
ROWS = METERS * SLOTS
JULY = {"table": "billing_periods", "period_from": "2025-07-01", "period_to": "2025-07-31"}


def measure(rig):
    with rig.server() as server:
        wire = Wire(server)
        for first in range(0, METERS, METERS_A_DELIVERY):
            wire.put(portfolio(METERS_A_DELIVERY, SLOTS, first_meter=first))
        yield _against_export(wire)
        hot = wire.get(**JULY).sort_by("malo_id")
        yield _memory_figure("hot", server)
        wire = Wire(server)
        wire.archive()
        check(wire.get(**JULY).sort_by("malo_id").equals(hot), "archiving changed a billing period")
        yield _memory_figure("archived", server)


def _against_export(wire):
    secs = median_seconds(lambda: wire.get(**JULY))
    export_secs = median_seconds(lambda: check(drain(wire.open_get()) == ROWS, "rows are missing"))
    detail = f"{millions(ROWS / secs)} against {millions(ROWS / export_secs)}"
    name = "Billing periods, hot, time ÷ that of the export"
    return Figure(name, secs / export_secs, "×", detail, at_most=1)


def _memory_figure(tier, server):
    """It restarts the server, which then listens on other ports."""
    quarter = malo_ids(0, METERS // 4).to_pylist()
    small = peak_mib(server, lambda: Wire(server).get(malo_ids=quarter, **JULY))
    large = peak_mib(server, lambda: Wire(server).get(**JULY))
    name = f"Memory of billing periods, {tier}, ÷ that of a quarter of them"
    return Figure(name, large / small, "×", f"{large:.0f} MiB against {small:.0f} MiB", None, 1.15)
