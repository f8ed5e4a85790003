"""What the three SQL databases have in common."""

from contextlib import contextmanager, nullcontext

import pyarrow as pa

from bench.peers.answers import millionths
from bench.peers.loads import Load
from tests.support.wire import PROFILE


class Peer:
    """A subclass has a table `readings` with a row for each interval, and says how to use it."""

    name: str
    share = 1.0
    """How many of the meters it is sent."""
    EXPORT: str
    """With a place for the conditions, and without the order."""
    INSTANT: str
    BILL = "SELECT malo_id, sum(value) AS sum, max(value) AS maximum FROM readings GROUP BY malo_id"

    @classmethod
    @contextmanager
    def open(cls, rig):
        with cls.connect(rig) as peer:
            load = Load(meters=100, days=range(1))
            [rows] = load.deliveries()
            peer.insert(rows)
            list(peer.export(load))
            peer.execute("TRUNCATE TABLE readings")
            yield peer

    def export(self, load, malo_id=None, ordered=True):
        start, end = (self.INSTANT.format(f"{at:%F %T}") for at in (load.start, load.end))
        query = f"{self.EXPORT} WHERE r.dtm_from >= {start} AND r.dtm_from < {end}"
        if malo_id:
            # With the register named, the range of times is a range of the key.
            query += f" AND r.malo_id = '{malo_id}' AND r.obis_code = '{PROFILE}'"
        if ordered:
            query += " ORDER BY r.malo_id, r.obis_code, r.dtm_from"
        return self.batches(query)

    def bill(self, load):
        """The table holds just that period, so the query needs no condition."""
        return pa.Table.from_batches(self.batches(self.BILL))

    def sums_and_maxima(self, bill):
        return pa.table(
            [bill["malo_id"], millionths(bill["sum"]), millionths(bill["maximum"])],
            bill.column_names,
        )

    def rows(self, query):
        return [row for batch in self.batches(query) for row in batch.to_pylist()]

    def costs(self):
        return nullcontext({})


def settings_text(rows):
    return ", ".join(f"{row['name']}={row['value']}" for row in rows)
