"""Sessions, versions and `as_of`, also with several callers at once."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier

import pytest

from tests.flight.checks import as_of, counts, refused, rows
from tests.flight.races import commits_held
from tests.support.wire import MONDAY, OTHER_MALO, QUARTER, Wire, joined, readings

DATA = joined(readings([1, 2, 3]), readings([4, 5], malo_id=OTHER_MALO))


def at_once(server, count, work):
    """Run `work(wire, number)` for several callers that start together."""
    start = Barrier(count)

    def run(number):
        wire = Wire(server)
        start.wait(60)
        return work(wire, number)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(run, range(count)))


def test_a_session_is_replayed_in_any_order_and_batching(wire):
    first = wire.put(DATA, session_id="s")
    wire.put(readings([9]))

    again = wire.put(DATA.take([4, 1, 3, 0, 2]), batch_rows=1, session_id="s")

    assert again == first | {"replayed": True}
    assert wire.values() == [9, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "other",
    [
        pytest.param(readings([1, 2.000001]), id="value"),
        pytest.param(readings([1, 2], quality="ESTIMATED"), id="quality"),
        pytest.param(readings([1, 2], malo_id=OTHER_MALO), id="location"),
        pytest.param(readings([1, 2], obis_code="1-0:2.29.0"), id="register"),
        pytest.param(readings([1, 2], start=MONDAY + QUARTER), id="time"),
        pytest.param(readings([1]), id="fewer"),
        pytest.param(readings([1, 2, None]), id="more"),
    ],
)
def test_a_session_with_other_rows_is_refused(wire, other):
    first = wire.put(readings([1, 2]), session_id="s")
    before = wire.get()

    with refused("session_id 's'", first["delivery_id"], reason="SESSION_CONFLICT"):
        wire.put(other, session_id="s")

    assert wire.get() == before


def test_a_session_that_stored_nothing_can_be_mended(wire):
    with refused("quality"):
        wire.put(readings([1], quality="?"), session_id="s")
    assert counts(wire.put(readings(["1,5"]), session_id="s")) == {"dropped": 1}

    assert counts(wire.put(readings(["1.5"]), session_id="s")) == {"inserted": 1}


@pytest.mark.parametrize("known_series", [False, True])
def test_retries_that_overtake_their_first_attempt_get_its_receipt(server, wire, known_series):
    if known_series:
        wire.put(DATA)

    with commits_held(server) as start:
        attempts = [start(wire.put, DATA, session_id="s") for _ in range(3)]
        rival = start(wire.put, readings([9]), session_id="s")

    first, *retries = (attempt.result() for attempt in attempts)
    assert not first["replayed"]
    assert retries == [first | {"replayed": True}] * 2
    with refused(reason="SESSION_CONFLICT"):
        rival.result()
    assert wire.get(columns=["delivery_id"])[0].to_pylist() == [first["delivery_id"]] * 5


@pytest.mark.parametrize("known_series", [False, True])
def test_concurrent_deliveries_insert_each_interval_once(server, wire, known_series):
    def push(value, start=MONDAY):
        # Writers name their series in different orders, which is how locks would cross.
        ids = [f"M{number}" for number in range(500)][:: (-1) ** value]
        return readings([value] * 500, malo_id=ids, dtm_from=start, dtm_to=start + QUARTER)

    if known_series:
        wire.put(push(3, start=MONDAY - QUARTER))

    with commits_held(server) as start:
        outcomes = [start(wire.put, push(value)) for value in (1, 2)]

    assert [counts(outcome.result()) for outcome in outcomes] == [
        {"inserted": 500},
        {"superseded": 500},
    ]
    assert wire.values(from_=MONDAY) == [2] * 500


def test_a_read_as_of_now_waits_for_a_delivery_that_is_stamped_earlier(server, wire):
    wire.put(readings([1]))

    with commits_held(server) as start:
        start(wire.put, readings([2]))
        latest = start(wire.get)
        present = start(wire.get, as_of=datetime.now(UTC))

    for table, value in ((latest.result(), 1), (present.result(), 2)):
        assert table["quantity_kwh"].to_pylist() == [value]
        assert wire.get(as_of=as_of(table.schema)) == table


@pytest.mark.parametrize(
    ("deliveries", "last_count", "in_force"),
    [
        ([(1, 5), (2, 7)], "superseded", 7),
        ([(2, 7), (1, 5)], "shadowed", 7),
        ([(1, 5), (1, 7)], "superseded", 7),
        ([(1, 5), (3, 5), (2, 7)], "shadowed", 5),
        ([(None, 5), (2, 7)], "shadowed", 5),
    ],
)
def test_the_version_ranks_before_arrival(wire, deliveries, last_count, in_force):
    for day, value in deliveries:
        receipt = wire.put(readings([value]), version=day and datetime(2025, 8, day, tzinfo=UTC))

    assert counts(receipt) == {last_count: 1}
    assert wire.values() == [in_force]


def test_as_of_includes_a_delivery_from_its_very_microsecond(wire):
    wire.put(readings([4], step=4 * QUARTER))
    recorded_at = datetime.fromisoformat(wire.put(readings([1.5] * 4))["recorded_at"])

    assert wire.values(as_of=recorded_at) == [1.5] * 4
    assert wire.values(as_of=recorded_at - timedelta(microseconds=1)) == [4]


def test_a_repeated_read_never_changes_while_others_write(server, wire):
    writers, rounds, columns = 3, 12, ["malo_id", "dtm_from", "value", "delivery_id"]
    finished = []

    def write(wire, number):
        try:
            for turn in range(rounds):
                value = number * rounds + turn
                wire.put(joined(readings([value] * 4), readings([value], malo_id=f"M{number}")))
        finally:
            finished.append(number)

    def read(wire, at_this_instant):
        answers = []
        while len(finished) < writers:
            # An instant beyond the last commit is the one that a commit under way could precede.
            instant = datetime.now(UTC) if at_this_instant else None
            table = wire.get(columns=columns, as_of=instant)
            answers.append((as_of(table.schema), rows(table)))
        return answers

    *_, latest, present = at_once(
        server,
        writers + 2,
        lambda wire, n: write(wire, n) if n < writers else read(wire, n > writers),
    )

    assert len({tuple(answer) for _, answer in latest + present}) > 1
    for instant, answer in latest + present:
        assert rows(wire.get(columns=columns, as_of=instant)) == answer
