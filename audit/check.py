"""Holds what the server shows against what is true."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

from audit.locations import PEAK
from audit.month import Span, total
from audit.views import group_of, key_of

FIGURES = ("total_kwh", "ht_kwh", "nt_kwh", PEAK)


class Violation(NamedTuple):
    kind: str
    subject: str
    """The id of a location or a supplier."""
    sentence: str


def check_month(locations, views):
    for location in locations:
        for check in (_billing, _lines, _agreement, _worklist):
            for kind, sentence in check(location, views):
                yield Violation(kind, location.id, sentence)
    yield from _strangers(locations, views)
    yield from _groups(locations, views)


def check_diff(before, now, diff, untouched):
    """A settlement's diff lists each location whose figures have changed, and no untouched one."""
    for key, row in now.billing.items():
        old = before.billing.get(key, {})
        if key not in diff and any(row[name] != old.get(name) for name in FIGURES):
            yield Violation("wrong diff", key[0], "its figures have changed, and it is not listed")
    for malo_id, _ in diff & untouched:
        yield Violation("wrong diff", malo_id, "it is listed, and nothing has changed")


def check_same(what, before, now):
    for key in before.keys() | now.keys():
        if before.get(key) != now.get(key):
            yield Violation("changed answer", key[0], f"{what}: {before.get(key)}, {now.get(key)}")


def _billing(location, views):
    row = views.named_billing.get(location.key)
    if row is None:
        yield "wrong figure", "it has no billing period"
        return
    yield from _true_or_blocked(location, row, location.span, "billing")
    if location.must_block and not row["billing_blocked"]:
        yield "missed block", f"it is not blocked as {' or '.join(location.block_reasons)}"
    reasons = set(row.get("block_reasons") or ())
    if reasons and location.block_reasons and not reasons.intersection(location.block_reasons):
        yield "wrong reason", f"it is blocked as {reasons}, not as {location.block_reasons}"


def _lines(location, views):
    for line in views.lines.get(location.key, ()):
        span = Span(line["dtm_from"], line["dtm_to"])
        yield from _true_or_blocked(location, line, span, f"the line from {span.start:%F}")


def _true_or_blocked(location, row, span, where):
    truth, is_blocked = location.figures(span), row["billing_blocked"]
    if is_blocked != bool(row.get("block_reasons")):
        yield "wrong reason", f"{where} has a block without a reason, or the reverse"
    if is_blocked and not location.block_reasons:
        yield "needless block", f"{where} is blocked as {row.get('block_reasons')}"
    judged = ["total_kwh"] * location.total_stands if is_blocked else FIGURES
    for name in (name for name in judged if name not in location.made_up):
        shown, may_lack = row.get(name), name != "total_kwh" and name not in location.measured
        if (shown or 0) != (truth[name] or 0) and not (shown is None and may_lack):
            yield "wrong figure", f"{where} has {name} {shown}, and the truth is {truth[name]}"


def _agreement(location, views):
    """All doors show the same energy, whether or not it is blocked."""
    billed, lines = views.named_billing.get(location.key), views.lines.get(location.key, [])
    if billed is None or not location.is_counted:
        return
    if views.billing.get(location.key) != billed:
        yield "disagreement", f"the portfolio has {views.billing.get(location.key)}, not {billed}"
    if any(line["billing_blocked"] for line in lines) != billed["billing_blocked"]:
        yield "disagreement", "only one of billing and the settlement blocks it"
    totals = {door: totals.get(location.key, 0) for door, totals in views.totals.items()}
    totals["the settlement"] = sum(line["total_kwh"] or 0 for line in lines)
    for door, shown in totals.items():
        if shown != billed["total_kwh"] and not location.overflows:
            yield "disagreement", f"{door} has {shown}, and billing {billed['total_kwh']}"


def _worklist(location, views):
    if not location.is_counted:
        return
    is_blocked = views.named_billing.get(location.key, {}).get("billing_blocked", False)
    items = [item for item in views.work_items if key_of(item) == location.key]
    causes = [item["cause"] for item in items if _calls_for_work(item, location.span)]
    if is_blocked and not causes:
        yield "wrong worklist", "it is blocked, and has no work item"
    if causes and not is_blocked:
        yield "wrong worklist", f"it is not blocked, and is listed as {causes}"


def _calls_for_work(item, month):
    """Nobody reports after the month, and a long amount before it has no bearing on it."""
    start, end = (datetime.fromisoformat(item[edge]) for edge in ("dtm_from", "dtm_to"))
    is_earlier_share = item["cause"] == "ESTIMATED_SHARE" and end <= month.start
    return item["cause"] != "UNCONFIRMED" and start < month.end and not is_earlier_share


def _strangers(locations, views):
    """A MeLo beside its MaLo would count twice, and an id that was undone is no customer."""
    known = {location.key for location in locations if location.is_counted}
    listed = {key_of(item) for item in views.work_items if item["cause"] != "UNCONFIRMED"}
    shown = {"billing": views.billing, "the settlement": views.lines, "the worklist": listed}
    for door, keys in (shown | views.totals).items():
        for malo_id, direction in set(keys) - known:
            yield Violation("stranger", malo_id, f"{door} has its {direction}")


def _groups(locations, views):
    """A group's sum is that of its true energy. A blocked location adds what its lines have."""
    expected, unstated = defaultdict(int), set()
    for location in (location for location in locations if location.is_counted):
        if location.overflows:
            unstated |= {supply.supplier for supply in location.supplies}
        elif location.block_reasons:
            for line in views.lines.get(location.key, ()):
                expected[group_of(line)] += line["total_kwh"]
        else:
            for group, amount in _true_shares(location).items():
                expected[*group, location.kind.sparte, location.kind.direction] += amount
    frozen = Counter()
    for line in (line for lines in views.lines.values() for line in lines):
        frozen[group_of(line)] += line["total_kwh"] or 0
    for door, sums in (("group_sums", views.groups), ("the settlement", frozen)):
        for group in expected.keys() | sums.keys():
            if group[0] not in unstated and sums.get(group, 0) != expected[group]:
                sentence = f"{door} has {sums.get(group)} for {group}, not {expected[group]}"
                yield Violation("wrong group sum", group[0], sentence)


def _true_shares(location):
    """The month's energy by supplier and balancing group. What nobody supplies is under nulls."""
    values, shares = location.values, Counter()
    for first, end, *group in location.supplies:
        shares[tuple(group)] += total(location.days(first, end).of(values))
    shares[None, None] = total(values) - shares.total()
    return shares
