"""The use cases of an analyst: SQL over the values in force, whichever tier holds them."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import pyarrow as pa

from domain.calendar import from_us, rfc3339
from domain.export import export_schema
from domain.obis import Direction
from edmd_flight.app.access import Action
from edmd_flight.app.models import optional_us
from edmd_flight.app.scan import Scan, Selection
from edmd_flight.app.use_case import Context, use_case
from edmd_flight.store import clock
from edmd_flight.store.sql import session
from edmd_flight.store.sql.tables import BILLABLE_ENERGY, METER_READS, TABLES
from edmd_flight.store.sql.tables import CATALOG as CATALOG
from edmd_flight.store.sql.tables import SCHEMA as SCHEMA


@dataclass(frozen=True)
class SqlQuery:
    sql: str
    parameters: Sequence[pa.Scalar] = ()
    """For `$1`, `$2`, … or for each `?` in turn."""
    as_of: datetime | None = None
    is_abandoned: Callable[[], bool] = lambda: False
    """Asked from any thread while the query runs. Once it is true, the query is stopped."""


@dataclass(frozen=True)
class SqlResult:
    schema: pa.Schema
    """Its metadata repeats `as_of`, `spans_tiers` and `touched_hot_tier`."""
    batches: Iterator[pa.RecordBatch]
    as_of: datetime
    spans_tiers: bool
    touched_hot_tier: bool


@dataclass(frozen=True)
class SqlDescription:
    schema: pa.Schema
    parameter_schema: pa.Schema


@dataclass(frozen=True)
class SqlTable:
    name: str
    kind: Literal["TABLE", "VIEW"]
    schema: pa.Schema


@use_case(Action.READ_ARCHIVE_OLAP)
def run_sql(context: Context, request: SqlQuery) -> SqlResult:
    as_of_us = clock.settle(context.database, context.tenant, optional_us(request.as_of))
    tables = {
        METER_READS: _read(context, METER_READS, None, as_of_us),
        BILLABLE_ENERGY: pa.concat_tables(
            _read(context, BILLABLE_ENERGY, direction, as_of_us) for direction in Direction
        ),
    }
    result = session.run(request.sql, request.parameters, tables)
    hot = len(tables[METER_READS]) > 0
    facts = {
        "as_of": rfc3339(as_of_us),
        "spans_tiers": "false",
        "touched_hot_tier": json.dumps(hot),
    }
    batches = iter(result.to_batches(8192))
    return SqlResult(result.schema.with_metadata(facts), batches, from_us(as_of_us), False, hot)


@use_case(Action.READ_ARCHIVE_OLAP)
def describe_sql(context: Context, request: SqlQuery) -> SqlDescription:
    """Reads no data, and needs no parameters."""
    tables = {name: schema.empty_table() for name, schema in TABLES.items()}
    return SqlDescription(*session.describe(request.sql, tables))


@use_case(Action.READ_ARCHIVE_OLAP)
def list_tables(context: Context, request: None) -> list[SqlTable]:
    return [
        SqlTable(BILLABLE_ENERGY, "VIEW", TABLES[BILLABLE_ENERGY]),
        SqlTable(METER_READS, "TABLE", TABLES[METER_READS]),
    ]


def _read(context: Context, table: str, direction: Direction | None, as_of_us: int) -> pa.Table:
    schema, pieces = TABLES[table], [TABLES[table].empty_table()]
    exported = {"from": "dtm_from", "to": "dtm_to"}
    names = [name for name in schema.names if name not in ("tenant", "subject_ref", "direction")]
    for rows in Scan.open(context, Selection(registers=direction), as_of_us).chunks():
        stored = export_schema([exported.get(name, name) for name in names])
        read = pa.Table.from_batches(rows.batches(stored), stored)
        ids = np.repeat(rows.runs.series_ids, rows.runs.counts)
        columns = dict(zip(names, read.columns, strict=True)) | {
            "tenant": pa.repeat(context.tenant, len(read)),
            "subject_ref": pa.array(ids).cast(pa.string()),
            "direction": pa.repeat(str(direction), len(read)),
        }
        pieces.append(pa.table(columns, schema))
    return pa.concat_tables(pieces)
