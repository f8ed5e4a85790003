"""The overview, the worklist and a chart among 50,000 meters, and what surveying costs writers."""

import time
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pyarrow.compute as pc

from bench.data import SLOTS_A_DAY, START, malo_ids, portfolio
from bench.report import Figure, median_seconds, millions, seconds
from bench.rig import check
from tests.support.rpc import Rpc
from tests.support.wire import Wire

METERS, METERS_A_DELIVERY = 50_000, 10_000
DAYS = 7
YEAR_SLOTS = 365 * SLOTS_A_DAY
YEAR_METERS = 64
"""These have a whole year, and all others a week."""
MALO = malo_ids(YEAR_METERS // 2, 1)[0].as_py()
YEAR = {"period_from": "2025-07-01", "period_to": "2026-06-30"}
WEEK = {"period_from": "2025-07-01", "period_to": "2025-07-07"}
MONTH = {"period_from": "2025-07-01", "period_to": "2025-07-31"}
REPEATS = 15
PUSHING_SECS = 90
"""Long enough for the survey to work and rest in turn."""


def measure(rig):
    yield from _answers(rig)
    yield _pushes(rig)


def _answers(rig):
    with rig.server() as server:
        wire, rpc = Wire(server), Rpc(server)
        lacking = sum(_put_week(wire, first) for first in range(0, METERS, METERS_A_DELIVERY))
        rest = YEAR_SLOTS - DAYS * SLOTS_A_DAY
        wire.put(portfolio(YEAR_METERS, rest, first_slot=DAYS * SLOTS_A_DAY))
        wire.archive()
        scan = median_seconds(lambda: wire.get(table="billing_periods", **WEEK))
        survey = seconds(lambda: rpc.ListWorkItems(refresh=True))
        detail = f"{survey:.1f} s against {scan:.1f} s"
        yield Figure(
            "First survey, time ÷ the portfolio's billing periods", survey / scan, "×", detail
        )

        days = rpc.GetCompletenessOverview(**WEEK).days
        check(all(day.expected_count == METERS for day in days), "the overview lacks meters")
        check(days[0].incomplete_count == lacking, "the overview has other gaps")
        gaps = rpc.ListWorkItems(cause="SHORTFALL_CAUSE_GAP").total_size
        check(gaps == lacking, "the worklist has other gaps")
        _check_peaks(wire, rpc)

        single = median_seconds(lambda: rpc.GetBillingPeriod(malo_id=MALO, **YEAR), REPEATS)
        for name, ask in {
            "Overview of a month": lambda: rpc.GetCompletenessOverview(**MONTH),
            "First page of the worklist": rpc.ListWorkItems,
            "Chart of a location's year": lambda: rpc.GetLastgangChart(malo_id=MALO, **YEAR),
            "Completeness of a location's year": (
                lambda: rpc.GetLocationCompleteness(malo_id=MALO, **YEAR)
            ),
        }.items():
            secs = median_seconds(ask, REPEATS)
            detail = f"{secs * 1e3:.0f} ms against {single * 1e3:.0f} ms; all meters {scan:.1f} s"
            name = f"{name}, time ÷ one location's billing year"
            yield Figure(name, secs / single, "×", detail, at_most=2)


def _put_week(wire, first_meter):
    """One meter in twenty lacks its second quarter-hour. Returns how many do."""
    slots = DAYS * SLOTS_A_DAY
    rows = portfolio(METERS_A_DELIVERY, slots, first_meter)
    lost = np.arange(len(rows)) % (20 * slots) == 1
    wire.put(rows.filter(~lost))
    return int(lost.sum())


def _check_peaks(wire, rpc):
    values = wire.get(malo_ids=[MALO], to=START + timedelta(days=365), columns=["value"])["value"]
    for most in (2, 12, 365, 1000, 10_000):
        buckets = rpc.GetLastgangChart(malo_id=MALO, max_buckets=most, **YEAR).buckets
        peak_kw = max(Decimal(bucket.max_kw) for bucket in buckets)
        check(peak_kw == 4 * pc.max(values).as_py(), f"{most} buckets hide the peak")


def _pushes(rig):
    rounds, without, _ = _push(rig, enabled=False)
    _, surveyed, surveys = _push(rig, enabled=True, rounds=rounds)
    check(surveys > 1, "the survey did not run while values were pushed")
    rates = (millions(rounds * METERS / secs) for secs in (surveyed, without))
    detail = "{} against {}".format(*rates) + f", with {surveys} surveys"
    name = "DoPut of one value each while surveying ÷ without"
    return Figure(name, without / surveyed, "×", detail, at_least=0.85)


def _push(rig, enabled, rounds=None):
    """So many rounds, or as many as fit into the time. Returns them, their time and the surveys."""
    with rig.server(completeness={"enabled": enabled}) as server:
        wire, rpc, times, instants = Wire(server), Rpc(server), [], set()
        deadline = time.monotonic() + PUSHING_SECS
        while len(times) < rounds if rounds else time.monotonic() < deadline:
            rows = portfolio(METERS, 1, first_slot=len(times))
            times.append(seconds(lambda rows=rows: wire.put(rows)))
            instants.add(rpc.ListWorkItems(page_size=1).as_of.ToMicroseconds())
        return len(times), sum(times), len(instants - {0})
