"""What every suite runs on: one PostgreSQL, and a new server and database for each measurement."""

import itertools
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from edmd_flight.store.private_postgres import private_postgres
from tests.support.server import ServerProcess, new_database, sql

HOUSEHOLDS = Path(__file__).parents[2] / "shared/samples/households/swiss_households.parquet"


@dataclass
class Rig:
    directory: Path
    postgres: str
    _numbers: itertools.count = field(default_factory=itertools.count)

    @classmethod
    @contextmanager
    def open(cls):
        with tempfile.TemporaryDirectory() as name, private_postgres(Path(name)) as url:
            yield cls(Path(name), url)

    @contextmanager
    def database(self):
        url = new_database(self.postgres)
        # No measurement should pay for writing out the pages of the one before it.
        sql(self.postgres, "CHECKPOINT")
        try:
            yield url
        finally:
            sql(self.postgres, f"DROP DATABASE {url.rpartition('/')[2].partition('?')[0]} (FORCE)")

    @contextmanager
    def server(self, **sections):
        directory = self.directory / f"server-{next(self._numbers)}"
        with self.database() as url, ServerProcess(directory, url, **sections).running() as process:
            yield process.fresh_tenant()


def households():
    if not HOUSEHOLDS.exists():
        raise SystemExit(f"this suite needs the real households at {HOUSEHOLDS}")
    return pq.read_table(HOUSEHOLDS)


def peak_mib(server, work):
    """The server's highest resident memory while `work` runs, on a process started for it."""
    server.process.restart()
    with memory_samples(server) as samples:
        work()
    return max(samples)


@contextmanager
def memory_samples(server):
    """Yields a list that fills with the server's resident memory, in MiB."""
    process, samples, done = psutil.Process(server.process.popen.pid), [], threading.Event()

    def sample():
        while not (samples and done.wait(0.01)):
            samples.append(process.memory_info().rss / 2**20)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def check(condition, message):
    """A fast wrong answer is no result."""
    if not condition:
        raise SystemExit(f"wrong result: {message}")
