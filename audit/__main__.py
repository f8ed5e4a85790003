"""Close a month for a generated utility with seeded faults, and check every figure."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from audit.cases import CASES
from audit.planted.catalogue import BUGS
from audit.run import Verdict, run_seed
from audit.stage import running_stage
from edmd_flight.store.private_postgres import private_postgres


def main():
    args = _parser().parse_args()
    # Like Ctrl-C, so that all that was started is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="edmd-audit-"))
    print(f"The servers' logs are in {folder}, and are kept if the run fails.", flush=True)
    with private_postgres(folder / "services") as url, running_stage(url, folder) as running_server:
        has_passed = (_audit if args.planted is None else _plant)(running_server, args)
    shutil.rmtree(folder if has_passed else folder / "services")
    print("PASSED" if has_passed else "FAILED")
    return not has_passed


def _audit(running_server, args):
    cases = [case for case in CASES if case.name in (args.only or [case.name])]
    cases = [case for case in cases if case.name not in args.skip]
    total, began = Verdict(), time.monotonic()
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        with running_server(f"seed-{seed}") as server:
            verdict = run_seed(server, seed, cases, args.small)
        total.counts.update(verdict.counts, seeds=1)
        total.violations += verdict.violations
        print(f"Seed {seed}: {verdict.counts['locations']} locations; {_summary(verdict)}")
        # A fault shows at every stage and door, so the first of a kind stands for the others.
        firsts = {(scene, kind): text for kind, scene, text in reversed(verdict.violations)}
        for (scene, kind), sentence in sorted(firsts.items()):
            print(f"  {scene}: {kind}: {sentence}")
        sys.stdout.flush()
    print("\n| Figure | Count |\n|---|--:|")
    for name, count in sorted(total.counts.items()):
        print(f"| {name} | {count:,} |")
    print(f"\n{_summary(total)}, in {time.monotonic() - began:.0f} seconds")
    return not total.violations


def _plant(running_server, args):
    print("| Bug | Must show as | Caught |\n|---|---|---|")
    missed = 0
    for bug in (bug for bug in BUGS if bug.name in args.planted or not args.planted):
        is_caught = bug.is_caught(running_server, args.first_seed)
        missed += not is_caught
        print(f"| {bug.name} | {bug.shows_as} | {'yes' if is_caught else 'NO'} |", flush=True)
    return not missed


def _summary(verdict):
    return ", ".join(f"{n} {kind}" for kind, n in verdict.kinds.most_common()) or "no violation"


def _parser():
    parser = argparse.ArgumentParser(prog="python -m audit", description=__doc__)
    parser.add_argument("--seeds", type=_positive, default=4, help="how many to run (4)")
    parser.add_argument("--first-seed", type=int, default=1, help="where to begin (1)")
    parser.add_argument("--small", action="store_true", help="one customer for each case")
    cases = {"nargs": "+", "choices": [case.name for case in CASES], "metavar": "CASE"}
    parser.add_argument("--only", help="run only these cases", **cases)
    parser.add_argument("--skip", default=[], help="leave these cases out", **cases)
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
