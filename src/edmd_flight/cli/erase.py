"""`edmd erase`: unlinks a location from its readings, for good."""

import argparse
import sys
from functools import partial

from edmd_flight.cli.changing import add_change_options, changing, report
from edmd_flight.cli.remote import connect
from edmd_flight.cli.terminal import printable


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "erase",
        help="unlink a location from its readings, for good",
        description="Unlink a location from its readings. They stay under a pseudonym, so totals "
        "do too. This cannot be undone.",
    )
    add = parser.add_argument
    add("--malo", required=True, metavar="ID", help="the location")
    add("--reason", required=True, metavar="TEXT", help="the ground for the erasure")
    add("--by", metavar="NAME", help="who approved it")
    add("--yes", action="store_true", help="do not ask; needed where there is no terminal")
    add_change_options(parser)
    parser.set_defaults(run=partial(_run, parser))


def _run(parser: argparse.ArgumentParser, args: argparse.Namespace) -> int:
    if not (args.yes or args.dry_run):
        if not (sys.stdin and sys.stdin.isatty()):
            parser.error("an erasure cannot be undone, and there is no terminal to ask: add --yes")
        if not _is_confirmed(args):
            print("edmd: that is not the location's id; nothing was erased", file=sys.stderr)
            return 1
    with changing(args) as (client, options):
        done = client.commands.erase(
            args.malo, reason=args.reason, authorized_by=args.by, **options
        )
    note = "" if done.subject_unlinked else ", which had no readings"
    return report(args, done, f"Erased {args.malo}{note}")


def _is_confirmed(args: argparse.Namespace) -> bool:
    # A trial shows a mistyped id, or a missing right, before anyone is asked.
    with connect(args) as client:
        trial = client.commands.erase(
            args.malo, reason=args.reason, authorized_by=args.by, validate_only=True
        )
    holds = "has readings" if trial.subject_unlinked else "has no readings"
    question = f"{printable(args.malo)} {holds}. To erase it for good, type its id: "
    print(question, end="", file=sys.stderr, flush=True)
    return bool(sys.stdin.readline().strip().upper() == args.malo.strip().upper())
