"""ClickHouse through chdb, in the benchmark's process."""

import tempfile
import time
from contextlib import contextmanager

from bench.peers.peer import Peer, settings_text

TABLE = """
    CREATE TABLE readings (
        malo_id UInt64 CODEC(Delta, ZSTD(1)),
        obis_code LowCardinality(String) CODEC(ZSTD(1)),
        dtm_from DateTime('UTC') CODEC(Delta, ZSTD(1)),
        dtm_to DateTime('UTC') CODEC(Delta, ZSTD(1)),
        value Decimal(18, 6) CODEC(GCD, T64, ZSTD(1)),
        quality LowCardinality(String) CODEC(ZSTD(1)),
        sparte LowCardinality(String) DEFAULT 'STROM' CODEC(ZSTD(1)),
        pid Int32 DEFAULT 0 CODEC(ZSTD(1))
    )
    ENGINE = ReplacingMergeTree
    PARTITION BY toYYYYMM(dtm_from, 'Europe/Berlin')
    ORDER BY (malo_id, obis_code, dtm_from)
"""
# A cast from a float to a decimal cuts digits off, so the value is rounded as an integer.
INSERT = """
    INSERT INTO readings (malo_id, obis_code, dtm_from, dtm_to, value, quality)
    SELECT malo_id, obis_code, dtm_from, dtm_to,
        toInt64(round(quantity_kwh * 1e6)) * toDecimal64('0.000001', 6), quality
    FROM {}
"""
MERGE_WAIT_SECS = 120


class ClickHouse(Peer):
    name = "ClickHouse"
    EXPORT = """
        SELECT toString(r.malo_id) AS malo_id, toDateTime64(r.dtm_from, 6, 'UTC') AS dtm_from,
            toDateTime64(r.dtm_to, 6, 'UTC') AS dtm_to, toFloat64(value) AS quantity_kwh,
            quality, sparte, obis_code, pid
        FROM readings r FINAL
    """
    INSTANT = "toDateTime('{}', 'UTC')"

    @classmethod
    @contextmanager
    def connect(cls, rig):
        # It is in the extra `bench`, which a run of edmd alone does not need.
        from chdb import arrow

        with (
            tempfile.TemporaryDirectory(dir=rig.directory) as folder,
            arrow.connect(folder) as session,
        ):
            yield cls(session)

    def __init__(self, session):
        self.session = session
        self.execute("SET max_insert_threads = 0, do_not_merge_across_partitions_select_final = 1")
        self.execute(TABLE)

    def setup(self):
        [row] = self.rows("SELECT version() AS version")
        settings = self.rows(
            """
            SELECT name, value FROM system.merge_tree_settings
            WHERE name IN ('fsync_after_insert', 'fsync_part_directory')
            """
        )
        return row | {"durability": settings_text(settings)}

    def execute(self, statement):
        self.session.execute(statement)

    def batches(self, query):
        return self.session.query_arrow_batches(query)

    def insert(self, rows):
        with self.session.register_arrow(rows) as source:
            self.execute(INSERT.format(source.sql_expr))

    correct = insert

    def rest(self):
        """Lets the merges end that it has begun by itself."""
        for _ in range(MERGE_WAIT_SECS):
            time.sleep(1)
            if not self.rows("SELECT 1 FROM system.merges"):
                return

    def settle(self):
        self.execute("OPTIMIZE TABLE readings FINAL")

    def settled_bytes(self):
        query = "SELECT sum(bytes_on_disk) AS bytes FROM system.parts WHERE active"
        return self.rows(f"{query} AND table = 'readings'")[0]["bytes"]
