"""PostgreSQL with a row per interval, in a cluster of its own."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pyarrow as pa
from adbc_driver_postgresql import dbapi

from bench.peers.answers import millionths
from bench.peers.peer import Peer, settings_text
from edmd_flight.store.private_postgres import private_postgres

MEMORY_MIB = psutil.virtual_memory().total // 2**20
SETTINGS = {
    "shared_buffers": f"{MEMORY_MIB // 4}MB",
    "effective_cache_size": f"{MEMORY_MIB * 3 // 4}MB",
    "work_mem": "256MB",
    "maintenance_work_mem": "1GB",
    "random_page_cost": "1.1",
}
SETUP = (
    """
    CREATE TABLE readings (
        dtm_from timestamptz NOT NULL, dtm_to timestamptz NOT NULL,
        value bigint NOT NULL, -- Millionths of a kWh: exact, and faster than numeric.
        pid integer NOT NULL DEFAULT 0,
        malo_id text COLLATE "C" NOT NULL, obis_code text COLLATE "C" NOT NULL,
        quality text NOT NULL, sparte text NOT NULL DEFAULT 'STROM',
        PRIMARY KEY (malo_id, obis_code, dtm_from)
    )
    """,
    "CREATE TEMPORARY TABLE late (LIKE readings INCLUDING DEFAULTS)",
)


class Postgres(Peer):
    name = "PostgreSQL"
    share = 0.02
    EXPORT = """
        SELECT malo_id, dtm_from, dtm_to, value / 1e6::float8 AS quantity_kwh, quality, sparte,
            obis_code, pid
        FROM readings r
    """
    INSTANT = "'{}Z'"
    BILL = Peer.BILL.replace("sum(value)", "sum(value)::bigint")

    @classmethod
    @contextmanager
    def connect(cls, rig):
        with (
            tempfile.TemporaryDirectory(dir=rig.directory) as folder,
            private_postgres(Path(folder), **SETTINGS) as url,
            dbapi.connect(url, autocommit=True) as connection,
            connection.cursor() as cursor,
        ):
            yield cls(cursor)

    def __init__(self, cursor):
        self.cursor = cursor
        for statement in SETUP:
            self.execute(statement)

    def setup(self):
        [row] = self.rows("SELECT current_setting('server_version') AS version")
        return row | {"durability": durability_of(self.rows)}

    def execute(self, statement):
        self.cursor.executescript(statement)

    def batches(self, query):
        return self.cursor.execute(query).fetch_record_batch()

    def insert(self, rows):
        self.cursor.adbc_ingest("readings", _stored(rows), mode="append")

    def correct(self, rows):
        self.cursor.adbc_ingest("late", _stored(rows), mode="append", temporary=True)
        self.execute(
            """
            INSERT INTO readings SELECT * FROM late ON CONFLICT (malo_id, obis_code, dtm_from)
            DO UPDATE SET dtm_to = excluded.dtm_to, value = excluded.value,
                quality = excluded.quality
            """
        )
        self.execute("TRUNCATE late")

    def rest(self):
        self.execute("VACUUM ANALYZE readings")

    def settle(self):
        self.execute("CLUSTER readings USING readings_pkey")
        self.rest()

    def sums_and_maxima(self, bill):
        return bill

    def settled_bytes(self):
        return self.rows("SELECT pg_total_relation_size('readings') AS bytes")[0]["bytes"]


def durability_of(ask):
    return settings_text(
        ask(
            """
            SELECT name::text, setting AS value FROM pg_settings
            WHERE name IN ('fsync', 'synchronous_commit', 'full_page_writes', 'wal_sync_method')
            """
        )
    )


def _stored(rows):
    values = pa.array(millionths(rows["quantity_kwh"]))
    return rows.drop_columns("quantity_kwh").append_column("value", values)
