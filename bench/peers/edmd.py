"""edmd as a contestant: a real server, reached over Flight on loopback."""

import uuid
from contextlib import contextmanager
from importlib.metadata import version

import psutil
import pyarrow as pa

from bench.peers.answers import millionths
from bench.peers.loads import Load
from bench.peers.postgres import durability_of
from bench.rig import check, memory_samples
from tests.support.archive import archive_until, warehouse_folder
from tests.support.wire import Wire

QUARTERS_AN_HOUR = 4


class Edmd:
    name = "edmd"
    share = 1

    @classmethod
    @contextmanager
    def open(cls, rig):
        with rig.server() as server:
            # Another tenant's day makes the server load its kernels and libraries.
            cls(server.process.fresh_tenant())._warm_up()
            yield cls(server)

    def __init__(self, server):
        self.server, self.wire = server, Wire(server)
        self._bytes_before = self._warehouse_bytes()

    def setup(self):
        return {"version": version("edmd"), "durability": durability_of(self.server.sql)}

    def insert(self, rows, counted_as=("inserted",)):
        receipt = self.wire.put(rows, session_id=str(uuid.uuid4()))
        counted = sum(receipt[key] for key in counted_as)
        check(counted == len(rows), f"not every row was {' or '.join(counted_as)}")

    def correct(self, rows):
        self.insert(rows, counted_as=("superseded", "inserted"))

    def resend(self, rows):
        self.insert(rows, counted_as=("unchanged",))

    def rest(self):
        """Recent data is read as it was written."""

    def settle(self):
        self.wire.archive()
        check(not self.wire.act("archive-status")["hot_rows"], "not every row was archived")

    def export(self, load, malo_id=None, **ticket):
        if malo_id:
            ticket["malo_ids"] = [malo_id]
        stream = self.wire.open_get(from_=load.start, to=load.end, **ticket)
        return (chunk.data for chunk in stream)

    def first_batch(self, load):
        stream = self.wire.open_get(from_=load.start, to=load.end)
        batch = stream.read_chunk().data
        stream.cancel()
        return batch

    def now(self):
        return self.wire.get(malo_ids=[]).schema.metadata[b"as_of"].decode()

    def bill(self, load):
        return self.wire.get(table="billing_periods", from_=load.start, to=load.end)

    def sums_and_maxima(self, bill):
        maxima = millionths(bill["spitzenleistung_kw"]) / QUARTERS_AN_HOUR
        return pa.table(
            [bill["malo_id"], millionths(bill["total_kwh"]), maxima], ["malo_id", "sum", "maximum"]
        )

    def hot_bytes(self):
        [size] = self.server.sql(
            "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
        )
        return size["sum"]

    def settled_bytes(self):
        """The whole warehouse, with metadata and history, once replaced files have expired."""
        for _ in range(2):
            archive_until(self.server, None, grace_secs=0)
        return self._warehouse_bytes() - self._bytes_before

    @contextmanager
    def costs(self):
        """Yields a dict, which afterwards holds what the server and its PostgreSQL spent."""
        costs, before = {}, self._counters()
        with memory_samples(self.server) as samples:
            yield costs
        costs |= {name: count - before[name] for name, count in self._counters().items()}
        costs["peak_mib"] = max(samples)

    def _counters(self):
        [row] = self.server.sql(
            """
            SELECT pid, (pg_current_wal_insert_lsn() - '0/0')::bigint AS wal_bytes
            FROM pg_stat_activity WHERE backend_type = 'checkpointer'
            """
        )
        return {
            "server_cpu_secs": _cpu_secs(psutil.Process(self.server.process.popen.pid)),
            "postgres_cpu_secs": _cpu_secs(psutil.Process(row["pid"]).parent()),
            "wal_bytes": row["wal_bytes"],
        }

    def _warehouse_bytes(self):
        paths = warehouse_folder(self.server).rglob("*")
        return sum(path.stat().st_size for path in paths if path.is_file())

    def _warm_up(self):
        load = Load(meters=100, days=range(1))
        [rows] = load.deliveries()
        self.insert(rows)
        self.settle()
        self.resend(rows)
        list(self.export(load))
        self.bill(load)


def _cpu_secs(parent):
    """With all its children. One that ends meanwhile moves into the parent's own count."""
    for _ in range(100):
        try:
            family = [parent, *parent.children(recursive=True)]
            secs = sum(sum(process.cpu_times()[:4]) for process in reversed(family))
            if all(process.is_running() for process in family):
                return secs
        except psutil.NoSuchProcess:
            continue
    raise RuntimeError("processes end faster than their CPU time can be read")
