"""Speaks to a real server in the ledger's terms."""

from itertools import groupby

import pyarrow as pa

from tests.model.ledger import Row, Series
from tests.support.archive import archiver_of, iceberg_tables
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
        self._tenant = tenant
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

    def archive_everything(self):
        self._wire.archive()

    def archive(self, **settings):
        """A cycle in this process, which can set the watermark and need not wait out the grace."""
        with archiver_of(self._tenant, grace_secs=0, **settings) as archiver:
            archiver.run_cycle(self._tenant.tenant)

    def restart(self):
        self._tenant.process.restart()
        self._wire = Wire(self._tenant)

    @property
    def is_all_cold(self):
        return self._wire.act("archive-status")["hot_rows"] == 0

    def read_iceberg(self):
        """What an outside engine finds in `meter_reads`, in the shape of `Ledger.read`."""
        tables = iceberg_tables(self._tenant)
        reads, series, parts = (
            tables[name].scan().to_arrow().to_pylist()
            for name in ("meter_reads", "series", "deliveries")
        )
        series = {one["series_id"]: Series(*map(one.get, Series._fields)) for one in series}
        delivery_ids = {part["part_id"]: part["delivery_id"] for part in parts}
        answer = {}
        for read in sorted(reads, key=lambda read: read["from"]):
            row = Row(series[read["series_id"]], *map(read.get, ("from", "to", "value", "quality")))
            answer.setdefault(row.series, []).append((row, delivery_ids[read["part_id"]]))
        return answer
