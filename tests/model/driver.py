"""Speaks to a real server in the ledger's terms."""

from itertools import groupby

import pyarrow as pa

from tests.model.ledger import Row, Series
from tests.support.wire import Wire

_INSTANT = pa.timestamp("us", "UTC")
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(Series._fields, pa.string()),
        "dtm_from": _INSTANT,
        "dtm_to": _INSTANT,
        "value": pa.decimal128(18, 6),
        "quality": pa.string(),
    }
)


class Driver:
    def __init__(self, tenant):
        self._wire = Wire(tenant)

    def deliver(self, rows, **options):
        records = [dict(zip(_SCHEMA.names, (*row.series, *row[1:]), strict=True)) for row in rows]
        return self._wire.put(pa.Table.from_pylist(records, _SCHEMA), **options)

    def read(self, **query):
        """In the shape of `Ledger.read`, with each series' rows in the order in which they came."""
        table = self._wire.get(columns=[*_SCHEMA.names, "delivery_id"], **query)
        records = zip(*table.to_pydict().values(), strict=True)
        answer = {}
        for series, group in groupby(records, key=lambda record: Series(*record[:3])):
            assert series not in answer, "the rows of one series must come together"
            answer[series] = [(Row(series, *record[3:-1]), record[-1]) for record in group]
        return answer
