"""A DataFusion session that holds one caller's tables and runs only queries."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from datafusion import DataFrame, SessionConfig, SessionContext, SQLOptions

from domain.errors import InvalidInput
from edmd_flight.store.sql.placeholders import number_placeholders
from edmd_flight.store.sql.tables import CATALOG, SCHEMA


def describe(sql: str, tables: Mapping[str, pa.Table]) -> tuple[pa.Schema, pa.Schema]:
    sql, count = number_placeholders(sql)
    parameters = pa.schema((f"${number + 1}", pa.string()) for number in range(count))
    try:
        return _plain(_frame(sql, (), tables).schema()), parameters
    except Exception as error:
        raise InvalidInput(str(error)) from None


def run(sql: str, parameters: Sequence[pa.Scalar], tables: Mapping[str, pa.Table]) -> pa.Table:
    sql, _ = number_placeholders(sql)
    try:
        result = _frame(sql, parameters, tables).to_arrow_table()
    except Exception as error:
        raise InvalidInput(str(error)) from None
    return result.cast(_plain(result.schema))


def _frame(sql: str, parameters: Sequence[pa.Scalar], tables: Mapping[str, pa.Table]) -> DataFrame:
    session = SessionContext(SessionConfig().with_default_catalog_and_schema(CATALOG, SCHEMA))
    for name, table in tables.items():
        empty = pa.RecordBatch.from_pylist([], table.schema)
        session.register_record_batches(name, [table.to_batches() or [empty]])
    options = SQLOptions().with_allow_ddl(False).with_allow_dml(False).with_allow_statements(False)
    return session.sql(sql, options, {str(n): value for n, value in enumerate(parameters, 1)})


def _plain(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        (field.name, pa.string() if field.type == pa.string_view() else field.type)
        for field in schema
    )
