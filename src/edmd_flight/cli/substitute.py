"""`edmd substitute`: fills the gaps of one series, or of all, with Ersatzwerte."""

import argparse
from collections import Counter
from collections.abc import Mapping
from functools import partial

from domain.vocabulary import SubstitutionMethod
from edmd_client.records import PortfolioSubstitution, Substitution
from edmd_flight.cli.arguments import TIME_HELP, instant, positive, term
from edmd_flight.cli.changing import add_change_options, changing, receipt_lines, report, section
from edmd_flight.cli.terminal import counted


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "substitute",
        help="fill gaps with substitute values",
        description=f"Fill the gaps in a range. Billable values are left alone. {TIME_HELP}",
    )
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--malo", metavar="ID", help="one series of this location")
    which.add_argument("--all", action="store_true", help="every series of every location")
    add = parser.add_argument
    add("--obis", metavar="CODE", help="the register (default: the unlabelled series)")
    add("--from", dest="from_", type=instant, required=True, metavar="TIME", help="the start")
    add("--to", type=instant, required=True, metavar="TIME", help="the end")
    add(
        "--method",
        type=term,
        choices=list(SubstitutionMethod.__members__),
        metavar="METHOD",
        help="one of %(choices)s (default: PRIOR_PERIOD_AVERAGE)",
    )
    add("--prior-days", type=positive, metavar="N", help="days to average over (default: 7)")
    add("--interval-secs", type=positive, metavar="N", help="default: the series' own cadence")
    add("--reason", metavar="TEXT", help="why the values are missing")
    add_change_options(parser)
    parser.set_defaults(run=partial(_run, parser))


def _run(parser: argparse.ArgumentParser, args: argparse.Namespace) -> int:
    if args.all and (args.obis is not None or args.interval_secs):
        parser.error("--obis and --interval-secs apply to one series, not to --all")
    return _fill_all(args) if args.all else _fill_one(args)


def _fill_one(args: argparse.Namespace) -> int:
    with changing(args) as (client, options):
        done = client.commands.substitute(
            args.malo,
            args.obis or "",
            args.from_,
            args.to,
            method=args.method,
            prior_days=args.prior_days,
            interval_secs=args.interval_secs,
            reason=args.reason,
            **options,
        )
    return _report(args, done, args.malo, Counter(one.method for one in done.intervals))


def _fill_all(args: argparse.Namespace) -> int:
    with changing(args) as (client, options):
        done = client.commands.substitute_gaps(
            args.from_,
            args.to,
            method=args.method,
            prior_days=args.prior_days,
            reason=args.reason,
            **options,
        )
    counts = {one.method: one.intervals for one in done.methods_applied}
    return _report(args, done, f"{done.series_count:,} series", counts)


def _report(
    args: argparse.Namespace,
    done: Substitution | PortfolioSubstitution,
    where: str,
    counts: Mapping[str, int],
) -> int:
    if done.receipt is None:
        return report(args, done, "Found no gap in that range")
    methods = [
        f"{count:,} by {method}" + ("" if method == done.method_requested else ", as a fallback")
        for method, count in counts.items()
    ]
    headline = f"Substituted {counted(sum(counts.values()), 'interval')} of {where}"
    details = [*section("Methods", *methods), *receipt_lines(done.receipt)]
    return report(args, done, headline, details)
