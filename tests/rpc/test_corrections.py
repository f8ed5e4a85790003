"""Corrections, and the acceptance of flagged values."""

from datetime import UTC, datetime, timedelta

import grpc

from tests.flight.races import commits_held
from tests.rpc.helpers import (
    ERROR_CODE,
    EXPORT,
    REGISTER,
    correct,
    correction,
    gap,
    instant,
    refused,
    slots,
)
from tests.support.wire import MALO, OTHER_MALO, QUARTER, decimals, joined, readings


def test_a_correction_changes_its_register_alone_and_keeps_the_sender(store, wire, rpc):
    rows = joined(readings([1, 2]), readings([3, 4], obis_code=EXPORT))
    first = store(rows, sender_mp_id="9900000000003")

    receipt = correct(
        rpc, correction(1, "2.5000005", original_kwh="2", obis_code="01-0:1.29.0*255")
    )

    assert (receipt.received, receipt.superseded, receipt.grades["A"]) == (1, 1, 1)
    for _ in ("laid over", "folded in"):
        assert wire.values() == decimals(1, "2.500001", 3, 4)
        assert wire.values(as_of=first["recorded_at"]) == [1, 2, 3, 4]
        columns = ["quality", "source", "allocation_version", "sender_mp_id"]
        stored = wire.get(columns=columns, as_of=instant(receipt.recorded_at)).to_pylist()[1]
        assert list(stored.values()) == ["CORRECTED", "CORRECTION", "CORRECTION", "9900000000003"]
        wire.archive()


def test_one_bad_correction_refuses_them_all(store, wire, rpc):
    store(joined(readings([1, 2]), readings([8], start=slots(4)["dtm_from"], step=4 * QUARTER)))

    for bad, code, phrase in [
        (correction(1, 5, original_kwh="2.000001"), "ABORTED", "is now 2.000000"),
        (correction(2, 5), "NOT_FOUND", "no value"),
        (correction(1, 5, obis_code=EXPORT), "NOT_FOUND", "only '1-0:1.29.0'"),
        (correction(0, 5, stop=2), "INVALID_ARGUMENT", "overlaps another"),
        (correction(4, 5), "FAILED_PRECONDITION", "only part of a value"),
    ]:
        with refused(code, phrase):
            correct(rpc, correction(0, 9), bad)
    with refused("NOT_FOUND", OTHER_MALO):
        correct(rpc, correction(0, 9), malo_id=OTHER_MALO)

    assert wire.values() == [1, 2, 8]


def test_corrections_may_merge_and_split_intervals(store, wire, rpc):
    store(readings([1, 2, 3, 4], obis_code=None))

    correct(rpc, correction(0, 12, stop=4, obis_code="", original_kwh="10"))
    assert wire.values() == [12]
    correct(rpc, *(correction(n, n, stop=n + 2, obis_code="") for n in (2, 0)))
    assert wire.values() == [0, 2]


def test_typ_2_values_cannot_be_corrected(wire, rpc):
    wire.put(readings([1]), table="esa_typ2_reads")

    with refused("NOT_FOUND"):
        correct(rpc, correction(0, 2))


def test_a_correction_outranks_a_version_that_is_dated_ahead(store, wire, rpc):
    ahead = datetime.now(UTC) + timedelta(hours=20)
    store(readings([1]), version=ahead)

    assert correct(rpc, correction(0, 2)).superseded == 1
    assert wire.put(readings([3]))["shadowed"] == 1
    assert wire.values() == [2]


def test_a_later_delivery_says_that_it_displaced_a_correction(store, wire, rpc):
    store(readings([1, 2]))
    correct(rpc, correction(0, 5))
    older = store(readings([1, 2]), version=datetime(2025, 8, 1, tzinfo=UTC))

    newer = wire.put(readings([3, 2]))

    assert (older["displaced_corrections"], newer["displaced_corrections"]) == (0, 1)
    assert "correction" in newer["warnings"][0]
    assert wire.values() == [3, 2]


def test_of_racing_corrections_that_expect_one_value_only_the_first_lands(server, store, wire, rpc):
    store(readings([1]))

    with commits_held(server) as start:
        racers = [start(correct, rpc, correction(0, n, original_kwh="1")) for n in (2, 3, 4)]

    assert racers[0].result().superseded == 1
    assert {racer.exception().code() for racer in racers[1:]} == {grpc.StatusCode.ABORTED}
    assert wire.values() == [2]


def blocked(rpc, **more):
    return rpc.ValidateReadings(malo_id=MALO, **more).assessments[0].billing_blocked


def test_an_error_code_blocks_billing_until_it_is_corrected(store, rpc):
    store(readings([0.2, ERROR_CODE, 0.3]))
    assert blocked(rpc)

    correct(rpc, correction(1, 0.25))
    assert not blocked(rpc)

    assert correct(rpc, correction(1, -1)).findings == {"V03": 1}
    assert not blocked(rpc)


def test_an_acceptance_holds_for_as_long_as_the_value_does(store, wire, rpc):
    first = store(readings([0.2, 90, 0.3, -1, 0.2]))
    accept = REGISTER | {"reason": "a kiln", "accepted_by": "night shift"}
    with refused("ABORTED", "add up to 89.000000", reason="STALE_VALUE"):
        rpc.AcceptReadings(**accept, **slots(0, 5), original_kwh="90")
    with refused("FAILED_PRECONDITION", "V03 or V04"):
        rpc.AcceptReadings(**accept, **slots(0))

    assert rpc.AcceptReadings(**accept, **slots(1), original_kwh="90").accepted_count == 1
    assert blocked(rpc)
    again = rpc.AcceptReadings(**accept, **slots(0, 5))

    assert (again.accepted_count, again.already_accepted_count) == (1, 1)
    assert not blocked(rpc)
    assert blocked(rpc, as_of=datetime.fromisoformat(first["recorded_at"]))
    assert wire.get(columns=["findings"])[0].to_pylist() == [0, 8, 0, 4, 0]
    store(readings([0.2, 90, 0.3]))
    assert not blocked(rpc)
    store(readings([0.2, 91, 0.3]))
    assert blocked(rpc)


def test_a_substitute_is_corrected_only_to_a_billable_value(store, wire, rpc):
    store(readings([1]))
    rpc.SubstituteReadings(**REGISTER, **gap(1))
    faulty = {"corrected_quality": "QUALITY_FAULTY"}

    with refused("FAILED_PRECONDITION", "22:15:00Z is a substitute", "withdraw"):
        correct(rpc, correction(0, 0, **faulty), correction(1, 0, **faulty))
    correct(rpc, correction(0, 0, **faulty), correction(1, 2))

    assert wire.values(billable_only=True) == [2]
