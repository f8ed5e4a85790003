"""The history of verdicts, rescoring, and the validation of stored values."""

from datetime import UTC, datetime

import pytest

from tests.rpc.helpers import (
    ERROR_CODE,
    EXPORT,
    REGISTER,
    all_pages,
    gap,
    refused,
    slot,
    slots,
    slots_of,
    with_holes,
    withdraw,
)
from tests.support.wire import MALO, OTHER_MALO, PROFILE, QUARTER, joined, readings


def day_without(*missing):
    return with_holes([None if n in missing else 0.1 + n % 3 / 100 for n in range(96)])


def history(rpc, **wanted):
    found = all_pages(rpc.ListQualityAssessments, "assessments", malo_id=MALO, **wanted)
    return [(one.source, one.grade, slots_of(one)) for one in found]


def test_each_deliverys_verdict_is_the_one_on_its_receipt(store, wire, rpc):
    deliveries = {
        "A": day_without(),
        "B": readings([0, 0, 0, 1]),
        "C": day_without(40),
        "F": day_without(*range(40, 45)),
        "C, by overlap": joined(readings([1, 1.1, 1, 5, 1, 1.1, 1]), readings([2])),
        "C, by an error code": readings([0.2, ERROR_CODE, 0.3]),
    }
    receipts = [wire.put(rows) for rows in deliveries.values()]
    withdraw(rpc, receipts[0])
    store(readings([1], malo_id=OTHER_MALO))

    verdicts = all_pages(rpc.ListQualityAssessments, "assessments", malo_id=MALO, page_size=4)[::-1]

    assert [one.grade for one in verdicts] == [name[0] for name in deliveries]
    assert [one.billing_blocked for one in verdicts] == [False, False, False, True, False, True]
    assert [one.coverage_pct for one in verdicts[1:4]] == ["100.00", "98.95", "94.79"]
    for verdict, receipt in zip(verdicts, receipts, strict=True):
        assert receipt["grades"][verdict.grade] == 1
        assert (verdict.delivery_id, verdict.findings, verdict.hampel_outliers) == (
            receipt["delivery_id"],
            receipt["findings"],
            receipt["hampel_outliers"],
        )


def test_a_rescoring_sees_across_deliveries_and_replaces_its_forerunner(store, rpc):
    store(readings([1, 2]))
    store(readings([3], start=slot(3)))

    first = rpc.RescoreReadings(malo_id=MALO)
    rpc.RescoreReadings(malo_id=MALO, **slots(0, 2))
    assert (first.rows_rescored, first.warnings_found, first.grade) == (3, 1, "F")
    rpc.SubstituteReadings(**REGISTER, **gap(2))
    rpc.RescoreReadings(malo_id=MALO)

    expected = [
        ("RESCORE", "A", (0, 4)),
        ("RESCORE", "A", (0, 2)),
        ("API_IMPORT", "A", (3, 4)),
        ("API_IMPORT", "A", (0, 2)),
    ]
    assert history(rpc) == history(rpc, page_size=1) == expected
    assert history(rpc, **slots(3)) == expected[::2]


def test_coverage_is_judged_over_the_range_that_is_asked_for(store, rpc):
    store(joined(day_without(), readings([1, -1], obis_code=EXPORT)))

    def grades(**wanted):
        answer = rpc.ValidateReadings(malo_id=MALO, **wanted)
        assert answer.grade == max(one.grade for one in answer.assessments)
        return [(one.grade, one.coverage_pct) for one in answer.assessments]

    assert grades() == [("A", "100.00"), ("C", "100.00")]
    assert grades(obis_code=PROFILE, **slots(0, 192)) == [("F", "50.00")]
    assert grades(**slots(10, 20)) == [("A", "100.00")]
    assert grades(**slots(500, 600)) == [("F", "0.00")] * 2
    with refused("NOT_FOUND", "no value in force"):
        grades(dtm_from=slot(500))
    assert [source for source, *_ in history(rpc)] == ["API_IMPORT"] * 2


@pytest.mark.parametrize(
    ("missing", "findings"), [(range(12, 16), ["V01", "V07"]), (range(56, 58), ["V01"])]
)
def test_a_lost_autumn_hour_is_found_between_two_deliveries(wire, rpc, missing, findings):
    midnight = datetime(2025, 10, 25, 22, tzinfo=UTC)
    day = readings([0.1] * 100, start=midnight)
    wire.put(day[: missing.start])
    wire.put(day[missing.stop :])

    [marked] = rpc.ValidateReadings(malo_id=MALO).marked

    assert marked.findings == findings
    assert marked.dtm_from.ToDatetime(UTC) == midnight + missing.stop * QUARTER


def test_errors_are_named_before_a_bounded_number_of_warnings(wire, rpc):
    wire.put(readings([0] * 1200 + [-1]))

    marked = rpc.ValidateReadings(malo_id=MALO).marked

    assert [one.findings for one in marked] == [["V03"]] + [["V05"]] * 999
    assert (slots_of(marked[0]), marked[0].value) == ((1200, 1201), "-1.000000")


def test_a_verdict_rests_on_the_peaks_before_a_value_and_not_on_todays(store, wire, rpc):
    def day(number, base_kwh, peak_kwh):
        return readings([base_kwh] * 95 + [peak_kwh], start=slot(96 * number))

    def marked(**as_of):
        answer = rpc.ValidateReadings(malo_id=MALO, **slots(96 * 9, 96 * 10), **as_of)
        return [(one.value, one.findings) for one in answer.marked]

    store(day(0, 5, 5))
    receipt = wire.put(day(9, 0.25, 25))
    assert marked() == []
    # By now the peak has faded, and this day's takes its place.
    store(day(200, 1.25, 1.25))

    assert marked(as_of=datetime.fromisoformat(receipt["recorded_at"])) == marked() == []


@pytest.mark.parametrize("day", [0, 73 * 365])
def test_an_earlier_peak_vouches_in_any_year(wire, rpc, day):
    first = 96 * day
    wire.put(readings([25] * 96, start=slot(first)))
    wire.put(readings([0.25] * 95 + [25], start=slot(first + 96 * 9)))

    answer = rpc.ValidateReadings(malo_id=MALO, **slots(first + 96 * 9, first + 96 * 10))

    assert not [one for one in answer.marked if "V04" in one.findings]


def test_a_peak_that_was_withdrawn_vouches_for_nothing(wire, rpc):
    vouching = wire.put(readings([5] * 96))
    receipt = wire.put(readings([0.25] * 95 + [25], start=slot(96 * 9)))
    withdraw(rpc, vouching)

    def findings(**as_of):
        answer = rpc.ValidateReadings(malo_id=MALO, **slots(96 * 9, 96 * 10), **as_of)
        return [one.findings for one in answer.marked]

    assert findings() == [["V04"]]
    assert findings(as_of=datetime.fromisoformat(receipt["recorded_at"])) == []


@pytest.mark.parametrize(("highs", "findings"), [((24, 48, 72), []), ((94, 95), [["V04"]])])
def test_a_verdict_is_the_same_wherever_the_range_is_cut(wire, rpc, highs, findings):
    """Three highs vouch for a later one. Two do not, even if they are all that a cut leaves."""
    values = [25 if number in (*highs, 191) else 0.25 for number in range(192)]
    # It keeps the delivery from marking anything, so that only the validation's verdict shows.
    vouching = wire.put(readings([25] * 3, start=slot(-96)))
    assert "V04" not in wire.put(readings(values))["findings"]
    withdraw(rpc, vouching)

    for first in 96, 152, 190, 191:
        answer = rpc.ValidateReadings(malo_id=MALO, **slots(first, 192))
        assert [one.findings for one in answer.marked] == findings
