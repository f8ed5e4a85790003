"""A registry of a million series against one of 10,000, and two servers against one."""

import itertools
import statistics
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import psutil
import pyarrow.compute as pc

from bench.baselines import drain
from bench.data import SLOTS_A_DAY, START, malo_ids, portfolio, watt_hours
from bench.report import Figure, millions, seconds
from bench.rig import check
from edmd_client import Client, Correction
from tests.support.rpc import Rpc
from tests.support.server import ServerProcess
from tests.support.wire import PROFILE, QUARTER, Wire

SMALL, LARGE = 10_000, 1_000_000
METERS_A_DELIVERY = 10_000
DAY = {"period_from": "2025-07-01", "period_to": "2025-07-01"}
REPEATS = 9
MEMORY_MIB = 1536
WRITERS, SHARED_METERS = 4, 200_000


@dataclass(frozen=True)
class Cost:
    secs: float
    cpu_secs: float
    """Of the server, its queries and PostgreSQL."""
    mib: float

    def __str__(self):
        return f"{self.secs:.3g} s, {self.cpu_secs:.3g} s of CPU, {self.mib:.0f} MiB"


def measure(rig):
    (few, small), (_, large) = (_costs(rig, meters) for meters in (SMALL, LARGE))
    for name, cost in large.items():
        ratio, detail = cost.secs / small[name].secs, f"{cost} against {small[name]}"
        if name in few:
            yield Figure(f"{name}, a million series ÷ 10,000", ratio, "×", detail, at_most=2)
        else:
            name = f"{name}, time for each series, a million ÷ 10,000"
            yield Figure(name, ratio * SMALL / LARGE, "×", detail, at_most=1.5)
    name, most = max(large.items(), key=lambda item: item[1].mib)
    yield Figure(
        "Server memory with a million series",
        most.mib / 1024,
        " GiB",
        name,
        None,
        MEMORY_MIB / 1024,
    )
    yield _two_servers_figure(rig)


def _costs(rig, meters):
    """The names of the work that concerns few locations, and the cost of all work by name."""
    few, costs = set(), {}
    with rig.server() as server, Client(server.url, server.token) as client:
        store = _Store(server, client, meters)

        def note(name, work, repeats=1):
            costs[name] = _cost(server, work, repeats)
            print(f"  {meters:,} series: {name}: {costs[name]}", file=sys.stderr)

        # Another tenant's cycle loads PyIceberg.
        Wire(server.process.fresh_tenant()).archive()
        note("Registering with a day each", store.fill)
        for tier in ("hot", "archived"):
            for name, work in store.work_on_few().items():
                work()
                few.add(f"{name}, {tier}")
                note(f"{name}, {tier}", work, REPEATS)
            for name, work in store.work_on_all().items():
                note(f"{name}, {tier}", work)
            if tier == "hot":
                note("First survey", store.survey)
                note("Archive cycle", store.archive)
        note("Archive cycle after a few late corrections", store.wire.archive)
        store.survey()
        for name, work in {
            "Survey after a push": lambda: (store.push(), store.survey()),
            "Archive cycle with nothing due": store.wire.archive,
        }.items():
            work()
            few.add(name)
            note(name, work, 3)
    return few, costs


class _Store:
    """A day for each meter. Each piece of work on one meter takes one that none has had."""

    def __init__(self, server, client, meters):
        self.wire, self._rpc, self._client, self._meters = Wire(server), Rpc(server), client, meters
        self._numbers = (turn * 7919 % meters for turn in itertools.count(1))
        self._new_numbers = itertools.count(meters)
        self._watt_hours = 0

    def work_on_few(self):
        return {
            "One MaLo's day": self._read,
            "One MaLo's billing period": self._bill,
            "One MaLo's SQL": self._query,
            "One MaLo's GetFlightInfo": lambda: self.wire.plan(malo_ids=[self._malo_id()]),
            "A push of one value": self.push,
            "A new meter's first value": lambda: self._push(next(self._new_numbers)),
            "A correction": self._correct,
        }

    def work_on_all(self):
        day = {"from_": START, "to": START + SLOTS_A_DAY * QUARTER}
        return {
            "The portfolio's GetFlightInfo": partial(self.wire.plan, partitions=8, **day),
            "The portfolio's export": partial(self._export, day),
            "The portfolio's billing periods": self._bill_all,
        }

    def fill(self):
        for first in range(0, self._meters, METERS_A_DELIVERY):
            rows = portfolio(METERS_A_DELIVERY, SLOTS_A_DAY, first)
            check(self.wire.put(rows)["inserted"] == len(rows), "not every row was inserted")
            self._watt_hours += watt_hours(rows)

    def push(self):
        self._push(next(self._numbers))

    def survey(self):
        self._rpc.ListWorkItems(refresh=True, page_size=1)
        [day] = self._rpc.GetCompletenessOverview(**DAY).days
        check(day.expected_count == self._meters, "the overview lacks meters")

    def archive(self):
        check(self.wire.archive()["archived_rows"] > self._meters * SLOTS_A_DAY, "rows stayed hot")

    def _malo_id(self):
        return malo_ids(next(self._numbers), 1)[0].as_py()

    def _read(self):
        check(drain(self.wire.open_get(malo_ids=[self._malo_id()])) == SLOTS_A_DAY, "not a day")

    def _bill(self):
        period = self._rpc.GetBillingPeriod(malo_id=self._malo_id(), **DAY).billing_period
        check(period.interval_count == SLOTS_A_DAY, "the billing period is not a day")

    def _query(self):
        sql = f"SELECT count(value) FROM meter_reads WHERE malo_id = '{self._malo_id()}'"
        check(self._client.sql(sql).table[0][0].as_py() == SLOTS_A_DAY, "SQL counts no day")

    def _push(self, number):
        rows = portfolio(1, 1, number, first_slot=SLOTS_A_DAY)
        check(self.wire.put(rows)["inserted"] == 1, "the push was not inserted")

    def _correct(self):
        malo_id = self._malo_id()
        before = self.wire.values(malo_ids=[malo_id])[0]
        correction = Correction(
            obis_code=PROFILE,
            dtm_from=START,
            dtm_to=START + QUARTER,
            corrected_kwh=str(before + 1),
            reason="misread",
        )
        check(self._client.commands.correct(malo_id, correction).superseded == 1, "not corrected")
        self._watt_hours += 1000

    def _export(self, day):
        check(drain(self.wire.open_get(**day)) == self._meters * SLOTS_A_DAY, "rows are missing")

    def _bill_all(self):
        stream = self.wire.open_get(table="billing_periods", **DAY)
        total = sum(pc.sum(chunk.data["total_kwh"]).as_py() for chunk in stream)
        check(total * 1000 == self._watt_hours, "the billing periods have another total")


def _cost(server, work, repeats):
    """The median time, the mean CPU time, and the server's highest resident memory."""
    before = _cpu_secs()
    with _watching_memory(server) as samples:
        secs = statistics.median(seconds(work) for _ in range(repeats))
    return Cost(secs, (_cpu_secs() - before) / repeats, max(samples) / 2**20)


def _cpu_secs():
    """Of all that this process has started. An ended process leaves its time to its parent."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


@contextmanager
def _watching_memory(server):
    process, done = psutil.Process(server.process.popen.pid), threading.Event()
    samples = [process.memory_info().rss]

    def sample():
        while not done.wait(0.02):
            samples.append(process.memory_info().rss)

    with ThreadPoolExecutor(1) as sampler:
        sampler.submit(sample)
        try:
            yield samples
        finally:
            done.set()


def _two_servers_figure(rig):
    firsts = range(0, SHARED_METERS, METERS_A_DELIVERY)
    (one, one_cpu), (two, two_cpu) = (_shared_ingest(rig, count, firsts) for count in (1, 2))
    rows = SHARED_METERS * SLOTS_A_DAY
    detail = (
        f"{millions(rows / two)} against {millions(rows / one)}; {two_cpu:.1f} s of CPU against "
        f"{one_cpu:.1f} s; {WRITERS} writers, and {psutil.cpu_count()} cores for everything"
    )
    return Figure("DoPut through two servers ÷ through one", one / two, "×", detail)


def _shared_ingest(rig, count, firsts):
    """The time and the CPU time of a second day, for meters that are registered."""
    with rig.database() as url, ExitStack() as running:
        processes = [
            ServerProcess(rig.directory / f"shared-{count}-{n}", url) for n in range(count)
        ]
        wires = [Wire(running.enter_context(one.running()).fresh_tenant()) for one in processes]
        for wire, first in zip(itertools.cycle(wires), firsts):
            wire.put(portfolio(METERS_A_DELIVERY, 1, first, SLOTS_A_DAY - 1))
        days = [portfolio(METERS_A_DELIVERY, SLOTS_A_DAY, first, SLOTS_A_DAY) for first in firsts]
        receipts, before = [], _cpu_secs()
        with ThreadPoolExecutor(WRITERS) as writers:
            puts = partial(writers.map, Wire.put, itertools.cycle(wires), days)
            secs = seconds(lambda: receipts.extend(puts()))
        inserted = sum(receipt["inserted"] for receipt in receipts)
        check(inserted == sum(map(len, days)), "not every row was inserted")
        return secs, _cpu_secs() - before
