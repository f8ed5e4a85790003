"""Holds deliveries just before their commit, so that a race happens on every run."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from adbc_driver_postgresql import dbapi

WAITING = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@contextmanager
def commits_held(server):
    """A delivery may write its values and take its `recorded_at`, but waits for the block's end.

    Yields `start(call, ...)`, which gives the call's future once it waits for a lock or is done.
    """
    outcomes = []

    def start(call, *arguments, **options):
        outcomes.append(threads.submit(call, *arguments, **options))
        deadline = time.monotonic() + 60
        while len(server.sql(f"SELECT pid {WAITING}")) < sum(not o.done() for o in outcomes):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return outcomes[-1]

    with (
        ThreadPoolExecutor(8) as threads,
        dbapi.connect(server.process.database_url) as connection,
        connection.cursor() as cursor,
    ):
        cursor.executescript("LOCK TABLE deliveries IN SHARE MODE")
        yield start
