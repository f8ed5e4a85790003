"""One contestant with one load: each step is timed, checked and recorded."""

import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.baselines import bare_flight_seconds
from bench.data import SLOTS_A_DAY, portfolio
from bench.peers.answers import check_billing, check_export
from bench.peers.loads import METERS_A_DELIVERY, Load, Stage, right_answer
from bench.report import REPEATS, seconds
from bench.rig import check

ENOUGH_SECS = 20
BARE_ROWS = (5_000_000, 30_000_000)
"""The bare server replays as many rows as the export has, within these bounds."""
MAX_BULK_DAYS = 500
BULK_FIRST_METER = 1_000_000


@dataclass
class Trial:
    store: object
    whole: Load
    meters: int
    """The store is sent only the first so many of the load's meters."""
    record: callable

    @property
    def load(self):
        return self.whole.of_meters(self.meters)

    def send(self, step, write, deliveries):
        """Only the calls are timed, not the making of their rows."""
        with self.store.costs() as costs:
            sent = [(len(rows), seconds(partial(write, rows))) for rows in deliveries]
        if sent:
            rates = [rows / secs for rows, secs in sent]
            intervals, secs = map(sum, zip(*sent, strict=True))
            self._note(step, intervals, [secs], costs, delivery_rates=rates)
        return sum(rows for rows, _ in sent)

    def settle(self, step, intervals):
        with self.store.costs() as costs:
            secs = seconds(self.store.settle)
        self._note(step, intervals, [secs], costs)

    def export(self, step, stage, days=slice(None), **options):
        """One run is checked cell by cell. The timed runs after it count their rows."""
        load, right = self.load.of_days(days), right_answer(self.whole.of_days(days), stage)
        intervals = self._intervals(right)

        def drain():
            rows = sum(map(len, self.store.export(load, **options)))
            check(rows == intervals, f"{self.store.name} exports {rows} rows, not {intervals}")

        with self.store.costs() as first:
            batches = self.store.export(load, **options)
            if "encoding" in options:
                batches = (batch.cast(_spelt_out(batch.schema)) for batch in batches)
            check_export(self.store.name, batches, right, load.ids)
        with self.store.costs() as costs:
            runs = _repeat(drain, REPEATS)
        self._note(step, intervals, runs, _with_peak_of(first, costs))

    def bare_flight(self, step):
        """The limit: a server that replays the first batch of this store's export."""
        batch = self.store.first_batch(self.load)
        rows = self.meters * len(self.load.days) * SLOTS_A_DAY
        copies = int(np.clip(rows, *BARE_ROWS)) // len(batch)
        secs = bare_flight_seconds(batch, copies)
        self.record(step, {"intervals": copies * len(batch), "seconds": secs}, who="bare Flight")

    def bill(self, step, stage):
        right, bills = right_answer(self.whole, stage), []
        with self.store.costs() as costs:
            runs = _repeat(lambda: bills.append(self.store.bill(self.load)), 7)
        for bill in bills[0], bills[-1]:
            check_billing(self.store.name, self.store.sums_and_maxima(bill), right, self.load.ids)
        self._note(step, self._intervals(right), runs, costs)

    def weigh(self, step, size, stage):
        intervals = self._intervals(right_answer(self.whole, stage))
        self.record(step, {"meters": self.meters, "intervals": intervals, "bytes": size})

    def look_up(self, step, days, lookups):
        """Random meters, one after the other. Each answer is checked once its time is taken."""
        load, right = self.load.of_days(days), right_answer(self.whole.of_days(days), Stage.FIRST)
        ids, runs = load.ids, []
        with self.store.costs() as costs:
            for place in np.random.default_rng(list(step.encode())).integers(0, len(ids), lookups):
                batches, malo_id = [], ids[place].as_py()
                runs.append(seconds(partial(self._fetch, batches, load, malo_id)))
                check_export(self.store.name, batches, right, ids[place : place + 1])
        p50, p95 = np.percentile(runs, [50, 95])
        figures = {"meters": self.meters, "p50_secs": p50, "p95_secs": p95, "runs": runs}
        self.record(step, figures | costs)

    @contextmanager
    def bulk_ingest(self, step, store):
        """Meanwhile `store`, a second connection, is sent other meters' days without a pause."""
        day, done = portfolio(METERS_A_DELIVERY, SLOTS_A_DAY, BULK_FIRST_METER), threading.Event()

        def deliveries():
            for number in range(MAX_BULK_DAYS):
                if done.is_set():
                    return
                yield _shifted(day, timedelta(days=number))
            check(False, "the bulk ingest ran out of days")

        other = Trial(store, self.whole, METERS_A_DELIVERY, self.record)
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(other.send, step, store.insert, deliveries())
            try:
                yield
            finally:
                done.set()
            sending.result()

    def _fetch(self, batches, load, malo_id):
        batches.extend(self.store.export(load, malo_id))

    def _intervals(self, right):
        return int(right.count[: self.meters].sum())

    def _note(self, step, intervals, runs, costs, **more):
        figures = {"meters": self.meters, "intervals": intervals, "runs": runs}
        figures["seconds"] = statistics.median(runs)
        if costs:
            handled = intervals * len(runs)
            figures |= {
                "peak_mib": costs["peak_mib"],
                "server_cpu_secs_per_million": 1e6 * costs["server_cpu_secs"] / handled,
                "postgres_cpu_secs_per_million": 1e6 * costs["postgres_cpu_secs"] / handled,
                "wal_bytes_per_interval": costs["wal_bytes"] / handled,
            }
        self.record(step, figures | more)


def _repeat(work, at_most):
    runs = []
    while len(runs) < at_most and sum(runs) < ENOUGH_SECS:
        runs.append(seconds(work))
    return runs


def _spelt_out(schema):
    return pa.schema(one.with_type(getattr(one.type, "value_type", one.type)) for one in schema)


def _with_peak_of(first, costs):
    return costs and costs | {"peak_mib": max(first["peak_mib"], costs["peak_mib"])}


def _shifted(rows, by):
    return rows.set_column(1, "dtm_from", pc.add(rows["dtm_from"], by)).set_column(
        2, "dtm_to", pc.add(rows["dtm_to"], by)
    )
