"""`edmd fsck`: checks the tiers against each other."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from edmd_flight.cli.local_store import add_store_options, opened_store
from edmd_flight.cli.terminal import counted, plain_console, printable

if TYPE_CHECKING:
    from edmd_flight.store.fsck import Report

DAMAGED = 3
"""Not 1, so that a script can tell damage from a check that could not run."""


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "fsck",
        help="check the database and the warehouse against each other",
        description="Reads all that is stored, and names what is lost, doubled or damaged. It"
        " changes nothing, and servers may go on running."
        f" Damage gives the exit status {DAMAGED}.",
    )
    parser.add_argument("--tenant", metavar="NAME", help="check only this tenant")
    add_store_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from edmd_flight.store.fsck import check_store

    with opened_store(args) as store, plain_console(stderr=True).status("Checking"):
        report = check_store(*store, args.tenant)
    if args.json:
        findings = [asdict(finding) for finding in report.findings]
        print(json.dumps({"sound": not report.fault_count, **vars(report), "findings": findings}))
    else:
        print(*map(printable, _lines(report)), sep="\n")
    return DAMAGED if report.fault_count else 0


def _lines(report: "Report") -> Iterator[str]:
    for finding in report.findings:
        yield f"{finding.check:<14}{finding.tenant or '-'}: {finding.detail}"
    if unlisted := report.counts.total() - len(report.findings):
        yield f"and {unlisted:,} more"
    verdict = f"DAMAGED, with {counted(report.fault_count, 'fault')}"
    yield (
        f"{verdict if report.fault_count else 'Sound'}. Read {counted(report.claims, 'claim')}, "
        f"{counted(report.files, 'file')} and {counted(report.settlements, 'settlement')} of "
        f"{counted(report.tenants, 'tenant')}."
    )
