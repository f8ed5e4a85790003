"""Queries that never end, and a look at which ones a server is running."""

import time

import psutil

ENDLESS_ROWS = "SELECT value FROM generate_series(1, 1000000000000000)"
ENDLESS = f"SELECT sum(value % 7) FROM ({ENDLESS_ROWS})"

# Well below the time limit, which would stop a query that nothing else had.
_PATIENCE_SECS = 25
_STEADY_SECS = 0.4


def await_queries(server, count):
    """Until the same `count` queries have run for a moment, which mere planning does not."""
    deadline, seen = time.monotonic() + _PATIENCE_SECS, None
    while time.monotonic() < deadline:
        helpers = psutil.Process(server.process.popen.pid).children()
        running = {query.pid for helper in helpers for query in helper.children()}
        if running == seen and len(running) == count:
            return
        seen = running
        time.sleep(_STEADY_SECS)
    raise AssertionError(f"the server runs {len(seen)} queries, not {count}")
