"""The tables that a query can name."""

import pyarrow as pa

from domain.export import INSTANT
from domain.quantities import DECIMAL

CATALOG = "edmd"
SCHEMA = "public"
METER_READS = "meter_reads"
BILLABLE_ENERGY = "billable_energy"

_READS = pa.schema(
    [
        pa.field("malo_id", pa.string()),
        pa.field("from", INSTANT, nullable=False),
        pa.field("to", INSTANT, nullable=False),
        pa.field("value", DECIMAL, nullable=False),
        pa.field("sparte", pa.string(), nullable=False),
        pa.field("obis_code", pa.string()),
        pa.field("quality", pa.string(), nullable=False),
        pa.field("unit", pa.string(), nullable=False),
        pa.field("tenant", pa.string(), nullable=False),
        pa.field("subject_ref", pa.string(), nullable=False),
        pa.field("source", pa.string(), nullable=False),
        pa.field("sender_mp_id", pa.string()),
        pa.field("allocation_version", pa.string(), nullable=False),
    ]
)
TABLES = {
    METER_READS: _READS,
    BILLABLE_ENERGY: _READS.append(pa.field("direction", pa.string(), nullable=False)),
}
