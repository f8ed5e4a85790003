"""The faults. Each says whether it struck anything, and has mended itself when it returns."""

import threading
import time
from contextlib import contextmanager

from torture.full_store import full_store
from torture.journal import await_entries

STRIKE_SECS = 30
"""How long a fault waits for the traffic that it is meant for."""


class Havoc:
    def __init__(self, cluster, crews, journals, random):
        self._services, self._servers = cluster.services, cluster.servers
        self._crews, self._journals, self._random = crews, journals, random
        self._doors = [relay for server in cluster.servers for relay in server.door_relays]
        self._stores = [server.store_relay for server in cluster.servers]
        self._database = [cluster.database_relay]

    def kill_server(self):
        return self._kill_servers([self._random.choice(self._servers)])

    def kill_both_servers_at_commit(self):
        with _watching(self._database, "cut_request", b"COMMIT") as busy:
            busy.wait(STRIKE_SECS)
        return self._kill_servers(self._servers) and busy.is_set()

    def kill_archiving_server(self):
        delay_secs = self._random.uniform(0, 0.1)
        with _watching(self._stores, "cut_request", b"PUT /") as writing:
            if not writing.wait(STRIKE_SECS):
                return False
        time.sleep(delay_secs)
        return self._kill_servers([self._servers[self._stores.index(writing.relay)]])

    def kill_servers_without_object_store(self):
        """They come back with empty caches, so every read of the archive meets the outage."""
        with _refusing(self._stores):
            self._kill_servers(self._servers)
            return await_entries(self._journals, '"read"|"UNAVAILABLE"', 12, STRIKE_SECS)

    def kill_postgres(self):
        self._services.kill_postgres()
        self._services.await_postgres()
        return True

    def kill_streaming_client(self):
        return self._kill_crew("streams")

    def kill_other_client(self):
        return self._kill_crew(self._random.choice(["pushes", "correctors"]))

    def cut_clients_off(self):
        return self._refuse(self._doors, 0.1)

    def lose_receipts(self):
        return self._cut_at(self._doors, "cut_reply", b"recorded_at")

    def lose_commits(self):
        return self._cut_at(self._database, "cut_request", b"COMMIT")

    def lose_commit_confirmations(self):
        return self._cut_at(self._database, "cut_reply", b"COMMIT")

    def cut_postgres_off(self):
        return self._refuse(self._database, 1)

    def cut_object_store_off(self):
        return self._refuse(self._stores, 3)

    def lose_object_store_replies(self):
        return self._cut_at(self._stores, "cut_reply", b"")

    def fill_object_store(self):
        with full_store(self._stores) as has_refused:
            has_struck = has_refused.wait(STRIKE_SECS)
            self._linger(1)
        return has_struck

    def _kill_servers(self, servers):
        for server in servers:
            server.check_running()
            server.kill()
        for server in servers:
            server.start()
        return True

    def _kill_crew(self, name):
        self._crews[name].kill()
        self._crews[name].start()
        return True

    def _refuse(self, relays, about_secs):
        with _watching(relays, "cut_request", b"") as busy:
            busy.wait(STRIKE_SECS)
        with _refusing(relays):
            self._linger(about_secs)
        return busy.is_set()

    def _cut_at(self, relays, direction, marker):
        """From the first piece of data that holds the marker, and for a moment, cuts at each."""
        with _watching(relays, direction, marker, cuts=True) as seen:
            seen.wait(STRIKE_SECS)
            self._linger(0.6)
        return seen.is_set()

    def _linger(self, about_secs):
        time.sleep(self._random.uniform(0.5, 1.5) * about_secs)


@contextmanager
def _refusing(relays):
    for relay in relays:
        relay.refuse()
    yield
    for relay in relays:
        relay.restore()


@contextmanager
def _watching(relays, direction, marker, cuts=False):
    """Yields an event that is set when the marker passes. Its `relay` says where."""
    seen = threading.Event()

    def watch(relay):
        def should_cut(data):
            if marker in data:
                seen.relay = relay
                seen.set()
            return cuts and marker in data

        return should_cut

    for relay in relays:
        setattr(relay, direction, watch(relay))
    try:
        yield seen
    finally:
        for relay in relays:
            setattr(relay, direction, lambda data: False)


FAULTS = tuple(fault for name, fault in vars(Havoc).items() if not name.startswith("_"))
