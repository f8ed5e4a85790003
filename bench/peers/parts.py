"""The four parts of the benchmark: what each contestant is put through, step by step."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.peers.duck import Duck
from bench.peers.edmd import Edmd
from bench.peers.loads import Households, Load, Stage

METERS = 50_000
LAST_DAY, DAYS_BEFORE = slice(-1, None), slice(-1)
LAST_YEAR = slice(-365, None)
LOOKUPS = 200


@dataclass(frozen=True)
class Part:
    load: Load
    run: Callable
    """It takes a trial, and the steps to leave out."""
    copy_beside: str | None = None
    """The step that is held against the COPY baseline."""
    scales: bool = True
    """If not, every contestant gets all of it."""


def _month(trial, skipped):
    store, load = trial.store, trial.load
    intervals = trial.send("ingest", store.insert, load.deliveries())
    if isinstance(store, Edmd):
        trial.weigh("hot size", store.hot_bytes(), Stage.FIRST)
        trial.settle("archive", intervals)
        before = store.now()
    corrected = trial.send("correct", store.correct, load.deliveries(Stage.CORRECTIONS))
    variants = isinstance(store, Edmd) and corrected and not skipped & {"export", "history"}
    if variants:
        trial.export("export, corrections not archived", Stage.IN_FORCE)
    if isinstance(store, Edmd) and corrected and not skipped & {"billing", "history"}:
        trial.bill("billing, corrections not archived", Stage.IN_FORCE)
    if not isinstance(store, Edmd):
        trial.settle("archive", intervals)
    elif corrected:
        trial.settle("archive corrections", corrected)
    trial.weigh("cold size", store.settled_bytes(), Stage.IN_FORCE)
    if "export" not in skipped:
        _export(trial, Stage.IN_FORCE, skipped)
        if isinstance(store, Duck):
            trial.export("export in stored order", Stage.IN_FORCE, ordered=False)
        if isinstance(store, Edmd):
            trial.export("compact export", Stage.IN_FORCE, encoding="compact")
    if variants:
        trial.export("export as of", Stage.FIRST, as_of=before)
    if "billing" not in skipped:
        trial.bill("billing", Stage.IN_FORCE)
    if isinstance(store, Edmd) and "resend" not in skipped:
        trial.send("resend", store.resend, load.deliveries(Stage.IN_FORCE))


def _week(trial, skipped):
    store, load = trial.store, trial.load
    trial.send("ingest", store.insert, load.of_days(DAYS_BEFORE).deliveries())
    if isinstance(store, Edmd):
        size = store.hot_bytes()
    intervals = trial.send("single values", store.insert, load.of_days(LAST_DAY).rounds())
    store.rest()
    if isinstance(store, Edmd):
        trial.record("hot size", {"intervals": intervals, "bytes": store.hot_bytes() - size})
    if "export" not in skipped:
        _export(trial, Stage.FIRST, skipped)
        trial.export("export of single values", Stage.FIRST, LAST_DAY)
    if not isinstance(store, Edmd):
        return
    before = store.now()
    corrected = trial.send("correct", store.correct, load.deliveries(Stage.CORRECTIONS))
    if corrected and not skipped & {"export", "history"}:
        trial.export("export, corrections not archived", Stage.IN_FORCE)
        trial.export("export as of", Stage.FIRST, as_of=before)
    if "resend" not in skipped:
        trial.send("resend", store.resend, load.of_days(DAYS_BEFORE).deliveries(Stage.IN_FORCE))


def _year(trial, skipped):
    store = trial.store
    trial.settle("archive", trial.send("ingest", store.insert, trial.load.deliveries()))
    trial.look_up("look-up", LAST_YEAR, LOOKUPS)
    if isinstance(store, Edmd):
        with trial.bulk_ingest("bulk ingest", Edmd(store.server)):
            trial.look_up("look-up during ingest", LAST_YEAR, LOOKUPS)


def _export(trial, stage, skipped):
    trial.export("export", stage)
    if isinstance(trial.store, Edmd) and "limits" not in skipped:
        trial.bare_flight("export")


PARTS = {
    "month": Part(Load(METERS, range(31)), _month, "ingest"),
    "week": Part(Load(METERS, range(7)), _week, "single values"),
    "year": Part(Load(1_000, range(-3 * 365, 0), days_a_delivery=5), _year),
    "households": Part(Households(), _month, "ingest", scales=False),
}
