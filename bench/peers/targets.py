"""From the raw figures to the table's rows. A row whose figures were not taken is left out."""

import statistics
from contextlib import suppress
from functools import partial

from bench.report import Figure, millions

EDMD, TENTH, BARE, COPY = "edmd", "edmd at a tenth", "bare Flight", "COPY"
PEERS = ("PostgreSQL", "DuckDB", "ClickHouse")
ROUNDS_COMPARED = 12
MAX_MIB = 1536
LEVEL = 1.15
UNARCHIVED = "export, corrections not archived"


class NotMeasured(Exception):
    pass


class Measured:
    """The steps of one part, by name and then by contestant."""

    def __init__(self, parts, name):
        self.steps = parts.get(name, {})

    def of(self, step, who=EDMD):
        if who not in self.steps.get(step, {}):
            raise NotMeasured
        return self.steps[step][who]

    def rate(self, step, who=EDMD):
        return rate_of(self.of(step, who))

    def best_peer(self, step):
        """Every peer must have run, or the best might be missing."""
        return max(PEERS, key=partial(self.rate, step))

    def peak_mib(self, who):
        return max(
            (of[who].get("peak_mib", 0) for of in self.steps.values() if who in of), default=0
        )


def rate_of(step):
    return step["intervals"] / step["seconds"]


def figures_of(parts):
    figures = []
    for row in _rows(parts):
        with suppress(NotMeasured):
            figures.append(row())
    return figures


def _rows(parts):
    month, week, year, homes = (
        Measured(parts, name) for name in ("month", "week", "year", "households")
    )
    singles = "single values"
    yield partial(_speed, "DoPut ÷ COPY", month, "ingest", COPY, at_least=12)
    yield partial(_speed, "DoPut ÷ ClickHouse's insert", month, "ingest", "ClickHouse", at_least=2)
    yield partial(_speed, "One value each ÷ COPY", week, singles, COPY, at_least=0.5)
    yield partial(_end_of_day, week)
    yield partial(_again, "The archived month", month)
    yield partial(_again, "Six hot days", week)
    for name, part, step in (
        ("The month from cold", month, "export"),
        ("The week from hot", week, "export"),
        ("Its day of single values alone", week, "export of single values"),
    ):
        yield partial(_against_limit, name, part, step, at_least=50)
        yield partial(_speed, f"{name} ÷ the best peer", part, step, at_least=3)
    name = "The month from cold ÷ DuckDB's sorted table with no `ORDER BY`"
    yield partial(_speed, name, month, "export", "DuckDB", "export in stored order")
    name = "The month from cold with dictionary columns ÷ the best peer"
    yield partial(_speed, name, month, "compact export", their_step="export")
    for name, part in ("The month", month), ("The week", week):
        yield partial(_slowdown, f"{name} with `as_of`", part, "export as of")
        yield partial(_slowdown, f"{name} with corrections not archived", part, UNARCHIVED)
    yield partial(_billing, "Billing periods", month, at_most=1.5)
    unarchived = "billing, corrections not archived"
    yield partial(_billing, "The same with corrections not archived", month, unarchived)
    yield partial(_look_up, "One MaLo's year", year, "look-up", at_most=1)
    yield partial(_look_up, "The same during bulk ingest", year, "look-up during ingest", at_most=3)
    yield partial(_size, "Cold bytes", month)
    yield partial(_memory, month, week, year, homes)
    for name, part in ("month", month), ("week", week), ("three years", year):
        yield partial(_level, name, part)
    yield partial(_archiving, month)
    yield partial(_hot_size, month)
    yield partial(_speed, "Households: DoPut ÷ COPY", homes, "ingest", COPY)
    yield partial(_speed, "Households: DoPut ÷ ClickHouse's insert", homes, "ingest", "ClickHouse")
    yield partial(_against_limit, "Households: export", homes, "export")
    yield partial(_speed, "Households: export ÷ the best peer", homes, "export")
    yield partial(_billing, "Households: billing periods", homes)
    yield partial(_size, "Households: cold bytes", homes)


def _against(ours, theirs, whose=None):
    return f"{millions(ours)} against {millions(theirs)}" + (f" of {whose}" if whose else "")


def _speed(name, part, step, other=None, their_step=None, **target):
    their_step = their_step or step
    other = other or part.best_peer(their_step)
    ours, theirs = part.rate(step), part.rate(their_step, other)
    return Figure(name, ours / theirs, "×", _against(ours, theirs, other), **target)


def _end_of_day(week):
    rates = week.of("single values")["delivery_rates"]
    first, last = map(statistics.median, (rates[:ROUNDS_COMPARED], rates[-ROUNDS_COMPARED:]))
    name = "One value each, the day's last three hours ÷ its first"
    return Figure(name, last / first, "×", _against(last, first), at_least=1)


def _again(name, part):
    again, first = part.rate("resend"), part.rate("ingest")
    name = f"{name} sent again ÷ the first time"
    return Figure(name, again / first, "×", _against(again, first), at_least=0.5)


def _against_limit(name, part, step, **target):
    ours, bare = part.rate(step), part.rate("export", BARE)
    return Figure(f"{name} ÷ bare Flight", 100 * ours / bare, " %", _against(ours, bare), **target)


def _slowdown(name, part, step):
    ours, plain = part.rate(step), part.rate("export")
    return Figure(f"{name}, time ÷ without", plain / ours, "×", _against(ours, plain), at_most=1.5)


def _billing(name, part, step="billing", **target):
    peer = part.best_peer("billing")
    ours, theirs = part.rate(step), part.rate("billing", peer)
    name = f"{name}, time ÷ the best peer's bare sum and maximum"
    return Figure(name, theirs / ours, "×", _against(ours, theirs, peer), **target)


def _look_up(name, year, step, **target):
    ours, theirs = year.of(step)["p95_secs"], year.of("look-up", "PostgreSQL")["p95_secs"]
    detail = f"{1000 * ours:.1f} ms against {1000 * theirs:.1f} ms"
    return Figure(f"{name}, p95 ÷ that of a quiet PostgreSQL", ours / theirs, "×", detail, **target)


def _size(name, part):
    ours, theirs = (part.of("cold size", who)["bytes_per_interval"] for who in (EDMD, "ClickHouse"))
    detail = f"{ours:.3f} B against {theirs:.3f} B an interval"
    return Figure(f"{name} ÷ ClickHouse's", ours / theirs, "×", detail, at_most=1)


def _archiving(month):
    ours, put = month.rate("archive"), month.rate("ingest")
    return Figure("Archiving ÷ DoPut", ours / put, "×", _against(ours, put), at_least=1)


def _hot_size(month):
    size = month.of("hot size")["bytes_per_interval"]
    return Figure("Hot bytes an interval", size, " B", "all tables and indexes", at_most=16)


def _memory(*parts):
    peaks = [
        (of[EDMD]["peak_mib"], step)
        for part in parts
        for step, of in part.steps.items()
        if "peak_mib" in of.get(EDMD, {})
    ]
    if not peaks:
        raise NotMeasured
    mib, step = max(peaks)
    detail = f"{mib:.0f} MiB, in the step “{step}”"
    return Figure("Server memory, highest", mib / 1024, " GiB", detail, at_most=MAX_MIB / 1024)


def _level(name, part):
    whole, tenth = part.peak_mib(EDMD), part.peak_mib(TENTH)
    if not whole or not tenth:
        raise NotMeasured
    name, detail = (
        f"Server memory, the {name} ÷ a tenth",
        f"{whole:.0f} MiB against {tenth:.0f} MiB",
    )
    return Figure(name, whole / tenth, "×", detail, at_most=LEVEL)
