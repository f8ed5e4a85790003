"""Starts the servers that are audited. Like the planted bugs, it is no part of the check."""

import json
from contextlib import contextmanager

from edmd_flight.store.private_postgres import private_postgres
from tests.support.kafka import until
from tests.support.server import ServerProcess, new_database
from torture.servers import running_nursery


@contextmanager
def running_stage(folder):
    """Yields a function like `running_server`, which takes only a name and a bug."""
    with (
        running_nursery("audit.planted.bugs") as start,
        private_postgres(folder / "services") as url,
    ):
        yield lambda name, bug=None: running_server(start, url, folder / name, bug)


@contextmanager
def running_server(start, postgres_url, folder, bug):
    """Yields an empty tenant of a server with default rules, or with a planted bug."""
    server, ready = ServerProcess(folder, new_database(postgres_url)), folder / "connection.json"
    process = start(folder, bug)
    try:
        until(lambda: ready.exists() or not process.is_running())
        if not ready.exists():
            raise RuntimeError(f"the server did not start:\n{server.log}")
        server.endpoints = json.loads(ready.read_text())
        yield server.fresh_tenant()
    finally:
        if process.is_running():
            process.kill()
