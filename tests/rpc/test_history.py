"""The audit trail, and a location's latest reading."""

from datetime import UTC, datetime, timedelta

from tests.rpc.helpers import (
    EXPORT,
    REGISTER,
    all_pages,
    correct,
    correction,
    gap,
    instant,
    refused,
    slot,
    slots,
    slots_of,
    with_holes,
    withdraw,
    word,
)
from tests.support.wire import MALO, PROFILE, QUARTER, joined, readings


def trail(rpc, **wanted):
    changes = all_pages(rpc.ListReadingChanges, "changes", malo_id=MALO, **wanted)
    return [
        (word(one, "kind"), slots_of(one), *(float(v) if v else None for v in values), one.reason)
        for one in changes
        for values in [(one.previous_value, one.value)]
    ]


def test_the_trail_tells_who_changed_what_when_and_why(server, store, rpc):
    store(with_holes([1, None, 3, -4]))
    store(readings([1]))
    filled = rpc.SubstituteReadings(
        **REGISTER, **gap(1), reason="outage", method="SUBSTITUTION_METHOD_ZERO_FILL"
    ).receipt
    fixed = correct(rpc, correction(0, 5, corrected_by="night shift"))
    rpc.AcceptReadings(**REGISTER, **slots(3), reason="feed-in", accepted_by="day shift")
    late = store(readings([2, 3], start=slot(1)))
    undone = withdraw(rpc, fixed)

    expected = [
        ("WITHDRAWAL", (0, 1), 5, 1, "wrong meter"),
        ("REDELIVERY", (1, 2), 0, 2, ""),
        ("ACCEPTANCE", (3, 4), -4, -4, "feed-in"),
        ("CORRECTION", (0, 1), 1, 5, "misread"),
        ("SUBSTITUTION", (1, 2), None, 0, "outage"),
    ]
    assert trail(rpc) == trail(rpc, page_size=1) == trail(rpc, page_size=2) == expected
    assert trail(rpc, **slots(1, 3)) == [expected[1], expected[4]]
    changes = rpc.ListReadingChanges(malo_id=MALO).changes
    assert {(one.actor, one.obis_code) for one in changes} == {(f"admin-{server.tenant}", PROFILE)}
    assert [one.on_behalf_of for one in changes] == ["", "", "day shift", "night shift", ""]
    ids = [fixed.delivery_id, late["delivery_id"], "", fixed.delivery_id, filled.delivery_id]
    assert [one.delivery_id for one in changes] == ids
    assert [changes[n].recorded_at for n in (0, 3)] == [undone.withdrawn_at, fixed.recorded_at]
    qualities = [word(changes[1], field) for field in ("previous_quality", "quality")]
    assert qualities == ["SUBSTITUTED", "MEASURED"]
    assert word(changes[4], "method") == "ZERO_FILL"


def test_a_shadowed_delivery_changes_nothing_and_registers_are_told_apart(store, rpc):
    store(joined(readings([1]), readings([2], obis_code=EXPORT)))
    store(readings([7]), version=datetime(2025, 8, 1, tzinfo=UTC))
    store(readings([3], obis_code=EXPORT))

    assert trail(rpc, obis_code=PROFILE) == []
    assert trail(rpc) == trail(rpc, obis_code=EXPORT) == [("REDELIVERY", (0, 1), 2, 3, "")]


def test_an_entry_is_whole_however_little_of_it_is_asked_for(store, rpc):
    store(readings([4], step=4 * QUARTER))
    store(readings([1.5] * 4))

    assert trail(rpc) == trail(rpc, **slots(2)) == [("REDELIVERY", (0, 4), 4, 6, "")]


def test_a_correction_that_frees_a_substitute_keeps_its_own_reason(wire, rpc):
    wire.put(readings([1]))
    rpc.SubstituteReadings(
        **REGISTER, **gap(1), reason="outage", method="SUBSTITUTION_METHOD_ZERO_FILL"
    )
    wire.put(readings([2], start=slot(1)))

    faulty = correction(1, 2, corrected_quality="QUALITY_FAULTY", reason="broken")
    correct(rpc, correction(0, 3), faulty)

    assert trail(rpc)[:2] == [
        ("CORRECTION", (0, 1), 1, 3, "misread"),
        ("CORRECTION", (1, 2), 2, 0, "broken"),
    ]


def test_the_latest_reading_is_the_one_in_force_that_starts_last(store, wire, rpc):
    first = store(
        readings([1, 2, 3], quality=["MEASURED", "ESTIMATED", "FAULTY"]), sender_mp_id="9"
    )
    store(readings([5], obis_code=EXPORT, start=slot(-5000)))
    correct(rpc, correction(1, 4))
    today = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
    wire.put(readings([6], obis_code=None, start=today))

    def latest(**wanted):
        return rpc.GetLatestReading(malo_id=MALO, **wanted).reading

    assert (latest().value, instant(latest().dtm_from)) == ("6.000000", today)
    assert latest(obis_code="") == latest()
    assert latest(obis_code=EXPORT).value == "5.000000"
    assert latest(obis_code=PROFILE).findings == ["V09"]
    assert latest(obis_code=PROFILE, billable_only=True).value == "4.000000"
    then = latest(billable_only=True, as_of=datetime.fromisoformat(first["recorded_at"]))
    assert (then.value, then.unit, word(then, "quality")) == ("2.000000", "KWH", "ESTIMATED")
    assert (then.delivery_id, then.sender_mp_id) == (first["delivery_id"], "9")
    with refused("NOT_FOUND"):
        latest(obis_code="1-0:1.8.1")
    with refused("INVALID_ARGUMENT", "future"):
        latest(as_of=today + timedelta(days=1))
