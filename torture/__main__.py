"""Run two servers under load and faults, and audit what they acknowledged and answered."""

import argparse
import logging
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.support.kafka import missing_programs
from torture.auditor.evidence import Verdict
from torture.planted.catalogue import BUGS
from torture.run import run_seed
from torture.stage import running_services

SHOWN_VIOLATIONS = 8
SEEDS_FOR_A_BUG = 3


def main():
    args = _parser().parse_args()
    if args.kafka and (missing := missing_programs()):
        sys.exit(f"Kafka needs {' and '.join(missing)}. Install that, or pass --no-kafka.")
    # Like Ctrl-C, so that all that was started is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # PostgreSQL's keeper would announce each kill.
    logging.disable(logging.ERROR)
    folder = Path(tempfile.mkdtemp(prefix="edmd-torture-"))
    print(f"Journals and logs are in {folder}, and are kept if the run fails.", flush=True)
    with running_services(folder / "services", args.kafka) as services:
        has_passed = (_torture if args.planted is None else _plant)(services, folder, args)
    shutil.rmtree(folder if has_passed else folder / "services")
    print("PASSED" if has_passed else "FAILED")
    return not has_passed


def _torture(services, folder, args):
    total, began = Verdict(), time.monotonic()
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        if time.monotonic() - began > args.minutes * 60:
            total.violate("too little", "")
            print(f"The time ran out before seed {seed}.")
            break
        verdict = run_seed(services, seed, folder / f"seed-{seed}")
        total.counts.update(verdict.counts, seeds=1)
        total.violations += verdict.violations
        counted = (
            f"{verdict.counts[name]} {name}" for name in ("faults", "acknowledged writes", "reads")
        )
        print(f"Seed {seed}: {', '.join(counted)}; {_summary(verdict)}", flush=True)
        for kind, sentence in verdict.violations[:SHOWN_VIOLATIONS]:
            print(f"  {kind}: {sentence}", flush=True)
    print("\n| Figure | Count |\n|---|--:|")
    for name in sorted(total.counts, key=lambda name: (":" in name, name.lower())):
        print(f"| {name} | {total.counts[name]:,} |")
    print(f"\n{_summary(total)}, in {(time.monotonic() - began) / 60:.0f} minutes")
    return not total.violations


def _plant(services, folder, args):
    """Timing decides whether some bugs come out, so each may take a few seeds."""
    print("| Bug | Caught | Seed | Violations |\n|---|---|--:|---|")
    missed = 0
    for bug in (bug for bug in BUGS if bug.name in args.planted or not args.planted):
        for seed in range(args.first_seed, args.first_seed + SEEDS_FOR_A_BUG):
            verdict = run_seed(services, seed, folder / f"{bug.name}-{seed}", bug.faults, bug.name)
            if is_caught := any(kind in verdict.kinds for kind in bug.shows_as):
                break
        missed += not is_caught
        caught = "yes" if is_caught else "NO"
        print(f"| {bug.name} | {caught} | {seed} | {_summary(verdict)} |", flush=True)
    return not missed


def _summary(verdict):
    return ", ".join(f"{n} {kind}" for kind, n in verdict.kinds.most_common()) or "no violation"


def _parser():
    parser = argparse.ArgumentParser(prog="python -m torture", description=__doc__)
    parser.add_argument("--seeds", type=_positive, default=20, help="how many to run (20)")
    parser.add_argument("--first-seed", type=int, default=1, help="where to begin (1)")
    parser.add_argument(
        "--minutes", type=float, default=60, help="fail rather than begin a seed after this (60)"
    )
    parser.add_argument("--no-kafka", dest="kafka", action="store_false", help="needs no Java")
    parser.add_argument(
        "--planted",
        nargs="*",
        choices=[bug.name for bug in BUGS],
        metavar="BUG",
        help="plant these bugs, or all, one at a time; fail unless each is caught",
    )
    return parser


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
