"""Holds every answer against the model, against earlier answers, and against the receipts."""

from collections import Counter, defaultdict

from .model import NOT_BILLABLE

PSEUDONYM = "erased-"
"""How pseudonyms begin. A run erases one location of each tenant, so the rest is of no use."""
IMPORT = ":1.29.0"


def check_reads(evidence, model, verdict):
    earlier = {}
    for read in evidence.entries["read"]:
        namings = _namings(evidence, read)
        answer = _answer(read)
        expected = [_expected(model, read, erased) for erased in namings]
        verdict.counts["reads"] += 1
        verdict.counts[f"read: {read['door']}"] += 1
        verdict.counts[f"{read['shape']} compared"] += answer.total()
        if answer not in expected:
            verdict.violate(f"wrong {read['shape']}", _difference(read, answer, expected[0]))
        _check_instant(evidence, read, verdict)
        if len(namings) == 1:
            _check_repetition(earlier, read, namings[0], answer, verdict)


def _namings(evidence, read):
    """The sets of locations that the read may show as erased: two, if it met an erasure."""
    certain, possible = set(), set()
    for erasure in evidence.erasures(read["tenant"]):
        if erasure.sent_us < read["at_us"]:
            possible.add(erasure.target)
        if any(receipt["at_us"] < read["began_us"] for receipt in erasure.receipts):
            certain.add(erasure.target)
    return list({frozenset(certain), frozenset(possible)})


def _answer(read):
    """A location with nothing to bill may have a total of zero, or none."""
    rows = [(_spelt(location), *rest) for location, *rest in read["answer"]]
    return Counter(row for row in rows if read["shape"] == "rows" or row[1])


def _spelt(location):
    return PSEUDONYM if location.startswith(PSEUDONYM) else location


def _expected(model, read, erased):
    query = read["query"]
    locations = query["locations"] and set(query["locations"]) - erased
    rows = [
        (PSEUDONYM if location in erased else location, obis_code, start, *rest)
        for location, obis_code, start, *rest in model.rows(
            read["tenant"], locations, read["as_of_us"]
        )
        if query["start"] <= start < query["end"]
    ]
    if read["shape"] == "rows":
        return Counter(rows)
    totals = defaultdict(int)
    for location, obis_code, _, _, value, quality in rows:
        if obis_code.endswith(IMPORT) and quality not in NOT_BILLABLE:
            totals[location] += value
    return Counter(item for item in totals.items() if item[1])


def _check_instant(evidence, read, verdict):
    """A read is as of the instant that was asked for, or else has all that was acknowledged."""
    asked_us = read["query"]["as_of_us"]
    if asked_us not in (None, read["as_of_us"]):
        verdict.violate("misdated", f"{_named(read)} was to be as of {asked_us}")
    if asked_us is not None:
        return
    for write in evidence.writes.values():
        is_later = write.tenant == read["tenant"] and (write.recorded_us or 0) > read["as_of_us"]
        receipts = [receipt for receipt in write.receipts if receipt.get("is_stored", True)]
        if is_later and any(receipt["at_us"] < read["began_us"] for receipt in receipts):
            verdict.violate("stale", f"{_named(read)} lacks {write}, acknowledged before it")


def _check_repetition(earlier, read, erased, answer, verdict):
    """This needs no model: the same question about the same instant has one answer."""
    query = read["query"]
    asked = (tuple(query["locations"] or ()), query["start"], query["end"], read["shape"])
    first = earlier.setdefault((read["tenant"], read["as_of_us"], erased, asked), answer)
    if first is not answer:
        verdict.counts["repeated as_of reads"] += 1
        if answer != first:
            verdict.violate("changed past", _difference(read, answer, first))


def _difference(read, answer, expected):
    missing, surplus = expected - answer, answer - expected
    return (
        f"{_named(read)} lacks {missing.total()} {read['shape']} {sorted(missing)[:2]} "
        f"and has {surplus.total()} too many {sorted(surplus)[:2]}"
    )


def _named(read):
    return f"a read of tenant {read['tenant']} by {read['door']} as of {read['as_of_us']}"
