"""Several sources for the same energy, of which the right one must win or none."""

from dataclasses import replace
from datetime import UTC, datetime

from audit import meters
from audit.cases.case import case, on_profile
from audit.doors import Refused
from audit.loads import GAS, HOUSEHOLD, SOLAR
from audit.locations import PEAK
from audit.meters import Gauge, daily, states_of
from audit.month import DAYS, HOUR, Value, scaled, total


@on_profile(HOUSEHOLD, SOLAR, GAS)
def made_up_then_real_on_another_register(scene, location):
    gap = location.days(12, 15)
    scene.send(location.register, gap.outside(location.values))
    if scene.rng.random() < 0.5:
        scene.substitute(location.register, gap)
    else:
        scene.send(location.register, scaled(gap.of(location.values), "0.8"), quality="ESTIMATED")
    other_code = location.kind.obis.replace("1-1:", "1-2:").replace("7-20:", "7-21:")
    scene.send(replace(location.register, obis_code=other_code), gap.of(location.values))


@on_profile(HOUSEHOLD, SOLAR)
def estimates_then_readings(scene, location):
    location.supplies = [scene.new_supply()]
    location.made_up.add(PEAK)
    estimated = location.days(scene.rng.choice((0, 20)), DAYS)
    if measured := estimated.outside(location.values):
        scene.send(location.register, measured)
    estimates = scaled(estimated.of(location.values), scene.rng.choice(("0.6", "1.3")))
    scene.send(scene.enrol(location).register, estimates, quality="ESTIMATED")
    [first, *_, last] = states_of(location.values, 20_000)
    Gauge(scene, location, source="manual").read([first, last])


@on_profile(HOUSEHOLD, SOLAR, GAS)
def preliminary_push_then_earlier_mscons(scene, location):
    scene.send(location.register, scaled(location.values, "0.9"), "push", quality="PRELIMINARY")
    scene.send(location.register, location.values, "mscons", issued=datetime.now(UTC) - HOUR)


@on_profile(HOUSEHOLD, SOLAR, GAS)
def spreadsheet_then_earlier_mscons(scene, location):
    scene.send(location.register, scaled(location.values, "0.9"), "csv")
    scene.send(location.register, location.values, "mscons", issued=datetime.now(UTC) - HOUR)


@on_profile(HOUSEHOLD, SOLAR, GAS)
def preliminary_after_real(scene, location):
    scene.send(location.register, location.values)
    late = scaled(location.days(7, 9).of(location.values), "0.9")
    scene.send(location.register, late, "push", quality="PRELIMINARY")


@on_profile(HOUSEHOLD, SOLAR, GAS)
def day_sent_again_after_correction(scene, location):
    scene.door = scene.rng.choice(("flight", "push"))
    day = location.days(9, 10)
    true_values = day.of(location.values)[10:14]
    false_values = [value._replace(amount=value.amount + 1) for value in true_values]
    scene.send_falsified(location, false_values)
    scene.doors.correct(location.register, true_values)
    again = {value.start: value for value in day.of(location.values) + false_values}
    scene.send(location.register, list(again.values()))


@on_profile(HOUSEHOLD, SOLAR, GAS)
def equal_versions_differ(scene, location):
    day, issued = location.days(17, 18), location.span.end + 5 * HOUR
    true_values = day.of(location.values)
    false_values = [
        value._replace(amount=value.amount + value.amount / 10) for value in true_values
    ]
    false_values[0] = false_values[0]._replace(amount=false_values[0].amount + 1)
    twin = scene.enrol(scene.location(location.kind, location.truth))
    scene.send(twin.register, twin.history)
    undos = []
    for each, order in ((location, 1), (twin, -1)):
        scene.send(each.register, day.outside(each.values))
        files = [true_values, false_values][::order]
        sent = [scene.doors.mscons(each.register, values, issued=issued) for values in files]
        undos.append(sent[files.index(false_values)])
        each.expect_block("CONTRADICTORY")
    totals = scene.billed_total(location), scene.billed_total(twin)
    scene.require(totals[0] == totals[1], f"the order of import decides: {totals}")
    yield
    undos[0]()
    scene.doors.mscons(twin.register, true_values, issued=issued + HOUR)


@case(HOUSEHOLD, SOLAR, GAS)
def two_melos_pushed_under_one_malo(scene, kind):
    location, melos = meters.behind_melos(scene, kind, 2)
    scene.enrol(location)
    withdrawals = []

    def deliver_under_melos():
        for withdraw in withdrawals:
            withdraw()
        scene.enrol(location, melo_ids=meters.ids_of(melos))
        for register, values in melos.items():
            scene.send(register, values)

    try:
        for melo, values in melos.items():
            withdrawals.append(scene.doors.push(location.register, values, melo_id=melo.malo_id))
    except Refused:
        deliver_under_melos()
        return
    location.allow_block("CONTRADICTORY")
    yield
    deliver_under_melos()


@case(HOUSEHOLD, SOLAR)
def two_gauges_at_one_location(scene, kind):
    location, melos = meters.behind_melos(scene, kind, 2)
    location.measured.clear()
    states = {melo: daily(location, states_of(values, 900)) for melo, values in melos.items()}
    undos = [Gauge(scene, scene.enrol(location)).read(states[melo]) for melo in melos]
    location.allow_block("CONTRADICTORY")
    yield
    for undo, melo in zip(undos, melos, strict=True):
        undo()
        Gauge(scene, location, at=melo.malo_id).read(states[melo])
    scene.enrol(location, melo_ids=meters.ids_of(melos))


@case(HOUSEHOLD)
def order_names_no_melo(scene, kind):
    """One of two meters is read for the MaLo, which must not take it for the whole."""
    location, melos = meters.behind_melos(scene, kind, 2)
    location.measured.clear()
    location.supplies = [scene.new_supply(first=0)]
    scene.enrol(location, melo_ids=meters.ids_of(melos))
    for nth, (melo, values) in enumerate(melos.items()):
        [first, *_, last] = states_of(location.span.of(values), 1500)
        for state in (first, last):
            try:
                _read_by_order(scene, location, state, melo_id=melo.malo_id if nth else None)
            except Refused:
                _read_by_order(scene, location, state, melo_id=melo.malo_id)


def _read_by_order(scene, location, state, melo_id):
    instant, number = state
    order = scene.order_reading(location, scene.month.day_of(instant), melo_id=melo_id)
    scene.doors.call(
        "CompleteReadingOrder", order_id=order, zaehlerstand_kwh=number, ausgefuehrt_am=instant
    )


@on_profile(HOUSEHOLD, SOLAR, GAS)
def amount_below_its_partial_profile(scene, location):
    gap = location.days(24, DAYS)
    scene.send(location.register, gap.outside(location.values))
    too_low = Value(*location.span, round(total(gap.outside(location.values)) / 2, 3))
    withdraw = scene.send(meters.amount_register(location), [too_low], "flight")
    location.expect_block("CONTRADICTORY")
    yield
    withdraw()
    scene.send(location.register, gap.of(location.values))
