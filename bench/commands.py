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

METERS = 10_000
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
