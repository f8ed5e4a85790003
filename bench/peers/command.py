"""Run edmd and its peers on the same data, check their answers, and write a table and a chart."""

import argparse
import shlex
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from bench.baselines import COPY_ROWS, copy_rate
from bench.peers.clickhouse import ClickHouse
from bench.peers.duck import Duck
from bench.peers.edmd import Edmd
from bench.peers.parts import PARTS
from bench.peers.postgres import Postgres
from bench.peers.results import Results, publish
from bench.peers.targets import COPY, TENTH, figures_of
from bench.peers.trial import Trial
from bench.report import report_table
from bench.rig import Rig, households

STORES = {store.name.lower(): store for store in (Edmd, Postgres, Duck, ClickHouse)}
SKIPPABLE = ("export", "history", "billing", "resend", "limits", "tenth")
FEWEST_METERS = 20


def main(arguments):
    options = _parse(arguments)
    if options.publish:
        return publish(options.out)
    if "households" in options.parts:
        households()
    # Its library is in the extra `bench`, and by now is known to be there.
    from bench.peers.chart import draw

    results = Results(options.out, shlex.join(["python", "-m", "bench", "peers", *arguments]))
    with Rig.open() as rig:
        for name in options.parts:
            _run_part(rig, name, options, results)
            draw(results.raw, options.out / "peers.svg")
    results.raw["complete"] = True
    results.save()
    figures = figures_of(results.parts)
    print(f"{report_table(figures)}\n\nThe tables, chart and raw figures are in {options.out}.")
    return 0 if all(figure.met for figure in figures) else 1


def _run_part(rig, name, options, results):
    part, skipped = PARTS[name], set(options.skip)
    whole = part.load
    if part.scales:
        whole = whole.of_meters(max(round(whole.meters * options.fraction), 10))

    def run(kind, meters, label, skipped):
        def record(step, figures, who=label):
            results.record(name, step, figures, who)

        with kind.open(rig) as store:
            if label != TENTH:
                setup = results.setups.setdefault(label, store.setup() | {"meters": {}})
                setup["meters"][name] = meters
            part.run(Trial(store, whole, meters, record), skipped)

    if part.copy_beside and "limits" not in skipped:
        figures = {"intervals": COPY_ROWS, "seconds": COPY_ROWS / copy_rate(rig)}
        results.record(name, part.copy_beside, figures, COPY)
    for kind in map(STORES.get, options.only):
        share = kind.share if part.scales else 1
        meters = max(round(whole.meters * share), min(whole.meters, FEWEST_METERS))
        run(kind, meters, kind.name, skipped)
    if "edmd" in options.only and part.scales and "tenth" not in skipped:
        run(Edmd, whole.meters // 10, TENTH, skipped | {"limits"})


def _parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m bench peers", description=__doc__)
    some = partial(parser.add_argument, nargs="+")
    parser.add_argument("--fraction", type=float, default=1, help="of the meters; default: 1")
    some("--parts", choices=PARTS, default=list(PARTS), help="run just these")
    some("--only", choices=STORES, default=list(STORES), help="run just these contestants")
    some("--skip", choices=SKIPPABLE, default=[], help="leave these steps out")
    parser.add_argument(
        "--out", type=Path, default=Path("build/peers"), help="default: %(default)s"
    )
    parser.add_argument(
        "--publish", action="store_true", help="run nothing; put the results in --out into docs/"
    )
    options = parser.parse_args(arguments)
    if not 0 < options.fraction <= 1:
        parser.error("--fraction must be above 0 and at most 1")
    for package in ["matplotlib", *(["chdb"] if "clickhouse" in options.only else [])]:
        if not options.publish and not find_spec(package):
            parser.error(f"{package} is missing: pip install --editable '.[dev,bench]'")
    if "clickhouse" in options.only and not options.publish:
        # Tried now, so that a broken one ends the run early, but apart, as it starts threads.
        subprocess.run([sys.executable, "-c", "import chdb.arrow"], check=True)
    return options
