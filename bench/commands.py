"""One correction against a bare commit, and a portfolio's substitutes against its ingest."""

import statistics
import uuid
from functools import partial

import numpy as np
from adbc_driver_postgresql import dbapi

from bench.data import SLOTS_A_DAY, START, malo_ids, portfolio
from bench.report import REPEATS, Figure, seconds
from bench.rig import check
from edmd_client import Client, Correction
from tests.support.server import sql
from tests.support.wire import PROFILE, QUARTER, Wire

METERS, PORTFOLIO = 10_000, 50_000
HISTORY_WEEKS = 3
SLOTS = 7 * SLOTS_A_DAY
GAP_SLOTS = 4
CORRECTIONS = 300


def measure(rig):
    rows, timings = _week_with_gaps(), []
    for _ in range(REPEATS - 1):
        with rig.server() as server:
            timings.append(_warm_timings(server, rows))
    with rig.server() as server:
        timings.append(_warm_timings(server, rows))
        ingest_secs, substitute_secs = map(statistics.median, zip(*timings, strict=True))
        name = "Substituting a gap in each of 10,000 meters, time ÷ that of ingesting their week"
        detail = f"{substitute_secs:.2f} s against {ingest_secs:.2f} s"
        yield Figure(name, substitute_secs / ingest_secs, "×", detail, at_most=1)
        yield _correction_figure(rig, server)
    yield from _missing_day_figures(rig)


def _missing_day_figures(rig):
    """Each week is ingested, and then the day after it is filled and withdrawn again."""
    with rig.server() as server, Client(server.url, server.token) as client:
        _ingest_and_substitute(
            server.process.fresh_tenant(), _week_with_gaps()[: SLOTS - GAP_SLOTS]
        )
        ingests_secs = []
        for weeks in range(1, HISTORY_WEEKS + 1):
            ingests_secs.append(_ingest_week_secs(server, weeks - 1))
            if weeks in (1, HISTORY_WEEKS):
                fill_secs = statistics.median(_fill_day_secs(client, weeks) for _ in range(3))
                ingest_secs = statistics.median(ingests_secs)
                name = (
                    f"A missing day for {PORTFOLIO:,} meters after {weeks} week(s), "
                    "time ÷ that of ingesting a week"
                )
                detail = f"{fill_secs:.2f} s against {ingest_secs:.2f} s"
                yield Figure(name, fill_secs / ingest_secs, "×", detail, at_most=1)


def _ingest_week_secs(server, week):
    """In deliveries of as many meters as `max_delivery_intervals` has room for."""
    return sum(
        seconds(partial(Wire(server).put, portfolio(METERS, SLOTS, first, week * SLOTS)))
        for first in range(0, PORTFOLIO, METERS)
    )


def _fill_day_secs(client, weeks):
    start, answers = START + weeks * SLOTS * QUARTER, []
    end = start + SLOTS_A_DAY * QUARTER
    secs = seconds(lambda: answers.append(client.commands.substitute_gaps(start, end)))
    [done] = answers
    check(done.receipt.inserted == PORTFOLIO * SLOTS_A_DAY, "not every gap was filled")
    check(len(done.locations) == PORTFOLIO, "not every location was listed")
    client.commands.withdraw(done.receipt.delivery_id, reason="It was only measured.")
    return secs


def _week_with_gaps():
    """Each meter lacks an hour, at a time of its own. None lacks its first or its last value."""
    firsts = np.random.default_rng(0).integers(1, SLOTS - GAP_SLOTS, (METERS, 1))
    missing = (firsts <= np.arange(SLOTS)) & (np.arange(SLOTS) < firsts + GAP_SLOTS)
    return portfolio(METERS, SLOTS).filter(~missing.ravel())


def _warm_timings(server, rows):
    """A server's first calls load its kernels, so another tenant makes those."""
    _ingest_and_substitute(server.process.fresh_tenant(), rows[: SLOTS - GAP_SLOTS])
    return _ingest_and_substitute(server, rows)


def _ingest_and_substitute(server, rows):
    missing = len(rows) // (SLOTS - GAP_SLOTS) * GAP_SLOTS
    with Client(server.url, server.token) as client:

        def ingest():
            receipt = Wire(server).put(rows, session_id=str(uuid.uuid4()))
            check(receipt["inserted"] == len(rows), "not every row was inserted")

        def substitute():
            done = client.commands.substitute_gaps(START, START + SLOTS * QUARTER)
            check(done.receipt.inserted == missing, "not every gap was filled")

        return seconds(ingest), seconds(substitute)


def _correction_figure(rig, server):
    """The two take turns, so that both meet the same disk."""
    with (
        rig.database() as url,
        dbapi.connect(url, autocommit=True) as connection,
        connection.cursor() as cursor,
        Client(server.url, server.token) as client,
    ):
        sql(url, "CREATE TABLE baseline (id bigserial PRIMARY KEY, value bigint)")
        commit = partial(cursor.executescript, "INSERT INTO baseline (value) VALUES (1)")
        timings = [
            (seconds(commit), seconds(partial(_correct, client, malo_id, number % SLOTS)))
            for number, malo_id in enumerate(malo_ids(0, CORRECTIONS).to_pylist())
        ]
    commit_secs, correction_secs = map(statistics.median, zip(*timings, strict=True))
    detail = f"{1000 * correction_secs:.1f} ms against {1000 * commit_secs:.2f} ms"
    name = "One correction, time ÷ that of a one-row commit"
    return Figure(name, correction_secs / commit_secs, "×", detail, at_most=40)


def _correct(client, malo_id, slot):
    correction = Correction(
        obis_code=PROFILE,
        dtm_from=START + slot * QUARTER,
        dtm_to=START + (slot + 1) * QUARTER,
        corrected_kwh="0.123456",
        reason="misread",
    )
    check(client.commands.correct(malo_id, correction).superseded == 1, "nothing was corrected")
