"""What a run stands on: PostgreSQL, MinIO and Kafka for all seeds, and two servers for each."""

import os
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from adbc_driver_manager import Error as DatabaseError

from edmd_flight.store.private_postgres import private_postgres
from tests.support.kafka import Broker, running_broker, until
from tests.support.minio import NO_METADATA_LOOKUPS, Minio, installed_minio, running_minio
from tests.support.relay import relay_to
from tests.support.server import ServerProcess, new_database, sql
from torture.clients.roles import KAFKA_PARTITIONS
from torture.clients.sending import WEBHOOK_SECRET
from torture.portfolio import TENANTS
from torture.servers import Server, running_nursery

BUCKET = "torture"
GRACE_SECS = 9
"""Short, so that files are deleted during a run. A query may take two thirds of it."""


@dataclass(frozen=True)
class Services:
    folder: Path
    postgres_url: str
    minio: Minio
    broker: Broker | None
    start_server: Callable

    def kill_postgres(self):
        """With all of its backends. What started it starts it again."""
        pid = (self.folder / "postgres/cluster/postmaster.pid").read_text().split()[0]
        [postmaster] = [child for child in psutil.Process().children() if child.pid == int(pid)]
        # Otherwise it could start another backend meanwhile.
        postmaster.suspend()
        for process in [*postmaster.children(), postmaster]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def await_postgres(self):
        def answers():
            time.sleep(0.1)
            with suppress(DatabaseError):
                return sql(self.postgres_url, "SELECT 1")

        until(answers)


@contextmanager
def running_services(folder, with_kafka):
    os.environ.update(NO_METADATA_LOOKUPS)
    with ExitStack() as running:
        start_server = running.enter_context(running_nursery())
        postgres_url = running.enter_context(private_postgres(folder))
        minio = running.enter_context(running_minio(installed_minio(), folder / "minio", BUCKET))
        broker = running.enter_context(running_broker(folder / "kafka")) if with_kafka else None
        yield Services(folder, postgres_url, minio, broker, start_server)


class Cluster:
    """Two servers on a new database and a new warehouse, which they reach through relays."""

    def __init__(self, services, folder, bug, running):
        self.services, self.name = services, f"run-{uuid.uuid4().hex}"
        self.warehouse = f"{BUCKET}/{self.name}"
        self.database_url = new_database(services.postgres_url)
        running.callback(self._drop_database)
        self.database_relay = running.enter_context(relay_to(self.database_url))
        if services.broker:
            services.broker.new_topic(self.name, KAFKA_PARTITIONS)
        self.servers = [self._server(folder / f"server-{name}", bug, running) for name in "ab"]
        with ThreadPoolExecutor() as threads:
            list(threads.map(Server.start, self.servers))

    def _server(self, folder, bug, running):
        store_relay = running.enter_context(relay_to(self.services.minio.endpoint_url))
        archive = Minio(store_relay.url).archive_section(f"minio://{self.warehouse}")
        sections = {
            "archive": archive | {"grace_secs": GRACE_SECS},
            "limits": {"sql_timeout_secs": GRACE_SECS / 1.5},
            "webhook": {"inbound_secret": WEBHOOK_SECRET},
            "completeness": {"enabled": True},
        }
        if self.services.broker:
            sections["kafka_ingest"] = self.services.broker.settings(self.name)
        # This only writes the configuration.
        ServerProcess(folder, self.database_relay.url, TENANTS, **sections)
        return Server(folder, partial(self.services.start_server, bug=bug), store_relay, running)

    def _drop_database(self):
        self.services.await_postgres()
        name = urlsplit(self.database_url).path.lstrip("/")
        sql(self.services.postgres_url, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def running_cluster(services, folder, bug):
    with ExitStack() as running:
        yield Cluster(services, folder, bug, running)
