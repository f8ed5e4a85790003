"""Memory under many large deliveries at once, and a quiet tenant beside one that floods."""

import itertools
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from bench.data import SLOTS_A_DAY, malo_ids, portfolio
from bench.report import Figure, seconds
from bench.rig import check, peak_mib
from edmd_client import Client
from tests.support.wire import Wire

METERS, SLOTS = 1400, 30 * SLOTS_A_DAY
FEW, MANY = 2, 16
FLOODERS = 48
QUIET_WRITES = 40


def measure(rig):
    with rig.server() as server:
        yield from _memory(server)
    with rig.server() as server:
        yield from _fairness(server, server.process.fresh_tenant())


def _memory(server):
    month, firsts = portfolio(METERS, SLOTS), itertools.count(0, METERS)

    def send(_):
        """Each for meters of its own, so that no delivery has earlier claims to read."""
        locations = malo_ids(next(firsts), METERS).take(np.repeat(np.arange(METERS), SLOTS))
        rows = month.set_column(0, "malo_id", locations)
        with Client(server.url, server.token) as client:
            check(client.put(rows).inserted == len(rows), "rows are missing")

    def at_once(count):
        with ThreadPoolExecutor(count) as senders:
            list(senders.map(send, range(count)))

    send(None)
    few, many = (peak_mib(server, lambda count=count: at_once(count)) for count in (FEW, MANY))
    detail = f"{many:.0f} MiB against {few:.0f} MiB, for {len(month):,} intervals each"
    name = f"Memory with {MANY} large deliveries at once"
    yield Figure(f"{name} ÷ with {FEW}", many / few, "×", detail, at_most=1.6)
    yield Figure(name, many / 1024, " GiB", at_most=1.5)


def _fairness(loud, quiet):
    wire, days = Wire(quiet), itertools.count()

    def latency_secs():
        def write():
            day = portfolio(1, SLOTS_A_DAY, first_slot=next(days) * SLOTS_A_DAY)
            return seconds(lambda: check(wire.put(day)["inserted"] == len(day), "rows are missing"))

        return statistics.median(write() for _ in range(QUIET_WRITES))

    latency_secs()
    alone = latency_secs()
    with _flooding(loud) as loud_secs:
        beside = latency_secs()
    flooder = statistics.median(loud_secs)
    name = f"A quiet tenant's write beside {FLOODERS} writers of another"
    yield Figure(f"{name} ÷ alone", beside / alone, "×", _against(beside, alone))
    yield Figure(f"{name} ÷ theirs", beside / flooder, "×", _against(beside, flooder), at_most=0.3)


@contextmanager
def _flooding(server):
    """Writers who send a meter's day again and again. Yields the seconds of each write."""
    done, times_secs = threading.Event(), []
    started = threading.Barrier(FLOODERS + 1)

    def flood(meter):
        wire, day = Wire(server), portfolio(1, SLOTS_A_DAY, first_meter=meter)
        started.wait()
        while not done.is_set():
            times_secs.append(seconds(lambda: wire.put(day)))

    with ThreadPoolExecutor(FLOODERS) as writers:
        floods = writers.map(flood, range(FLOODERS))
        started.wait()
        try:
            yield times_secs
        finally:
            done.set()
        list(floods)


def _against(secs, other_secs):
    return f"{secs * 1000:.1f} ms against {other_secs * 1000:.1f} ms"
