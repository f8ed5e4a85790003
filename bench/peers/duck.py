"""DuckDB on a file of its own, in the benchmark's process."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb

from bench.peers.peer import Peer, settings_text

# Its performance guide advises narrow types, and no primary key on a table that is bulk-loaded.
TABLE = """
    CREATE TABLE {} (
        malo_id BIGINT, obis_code VARCHAR, dtm_from TIMESTAMPTZ, dtm_to TIMESTAMPTZ,
        value DECIMAL(18, 6),
        quality ENUM ('MEASURED', 'ESTIMATED', 'SUBSTITUTED', 'CORRECTED'),
        sparte ENUM ('STROM', 'GAS', 'WAERME', 'WASSER') DEFAULT 'STROM', pid INTEGER DEFAULT 0
    )
"""
DELIVERY = """
    SELECT malo_id::BIGINT AS malo_id, obis_code, dtm_from, dtm_to, quantity_kwh AS value, quality
    FROM delivery
"""


class Duck(Peer):
    name = "DuckDB"
    EXPORT = """
        SELECT malo_id::VARCHAR AS malo_id, dtm_from, dtm_to, value::DOUBLE AS quantity_kwh,
            quality::VARCHAR AS quality, sparte::VARCHAR AS sparte, obis_code, pid
        FROM readings r
    """
    INSTANT = "TIMESTAMPTZ '{}Z'"

    @classmethod
    @contextmanager
    def connect(cls, rig):
        config = {"autoinstall_known_extensions": False, "storage_compatibility_version": "latest"}
        with (
            tempfile.TemporaryDirectory(dir=rig.directory) as folder,
            duckdb.connect(Path(folder, "peer.duckdb"), config=config) as connection,
        ):
            yield cls(connection)

    def __init__(self, connection):
        self.connection = connection
        self.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        # With the default buffer, its threads wait for the reader of a streamed result.
        self.execute("SET streaming_buffer_size = '64MB'")
        self.execute(TABLE.format("readings"))

    def setup(self):
        settings = self.rows("FROM duckdb_settings() WHERE name = 'checkpoint_threshold'")
        durability = f"a file with a write-ahead log, synced at commit; {settings_text(settings)}"
        return {"version": duckdb.__version__, "durability": durability}

    def execute(self, statement):
        self.connection.execute(statement)

    def batches(self, query):
        return self.connection.execute(query).to_arrow_reader(122_880)

    def insert(self, rows):
        self.connection.register("delivery", rows)
        self.execute(f"INSERT INTO readings BY NAME {DELIVERY}")

    def correct(self, rows):
        self.connection.register("delivery", rows)
        self.execute(
            f"""
            MERGE INTO readings USING ({DELIVERY}) late USING (malo_id, obis_code, dtm_from)
            WHEN MATCHED THEN UPDATE BY NAME WHEN NOT MATCHED THEN INSERT BY NAME
            """
        )

    def rest(self):
        self.execute("CHECKPOINT")

    def settle(self):
        """Sorted rows compress better, and let a query skip row groups."""
        self.execute(TABLE.format("sorted"))
        self.execute("INSERT INTO sorted FROM readings ORDER BY malo_id, obis_code, dtm_from")
        self.execute("DROP TABLE readings; ALTER TABLE sorted RENAME TO readings")
        self.rest()

    def settled_bytes(self):
        [size] = self.rows("SELECT used_blocks * block_size AS bytes FROM pragma_database_size()")
        return size["bytes"]
