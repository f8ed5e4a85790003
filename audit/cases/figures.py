"""Energy that could be lost or counted twice on its way into a figure."""

from dataclasses import replace

from audit import meters
from audit.cases.case import case, on_profile
from audit.loads import FACTORY, GAS, HOUSEHOLD, SOLAR
from audit.meters import BRENNWERT, ZUSTANDSZAHL, Gauge, daily, states_of
from audit.month import DAYS, in_tariff, set_to, total


@case(HOUSEHOLD, SOLAR, GAS)
def billed_from_melos(scene, kind):
    location, melos = meters.behind_melos(scene, kind, scene.rng.choice((1, 2)))
    scene.switch_supplier(location)
    scene.enrol(location, melo_ids=meters.ids_of(melos))
    for register, values in melos.items():
        scene.send(register, values)


@case(HOUSEHOLD, SOLAR, GAS)
def malo_and_melo_both_report(scene, kind):
    location, melos = meters.behind_melos(scene, kind, 1)
    scene.enrol(location, melo_ids=meters.ids_of(melos))
    scene.send(*melos, location.truth)
    scene.send(location.register, location.days(scene.rng.choice((0, 15)), DAYS).of(location.truth))


@case(GAS)
def gas_volume_with_stored_zustandszahl(scene, kind):
    location, volumes = meters.gas_by_volume(scene)
    meters.set_gas_quality(scene, location, zustandszahl=ZUSTANDSZAHL)
    door = scene.rng.choice(("flight", "push"))
    scene.send(location.register, volumes, door, unit="m3", brennwert_kwh_per_m3=str(BRENNWERT))


@case(GAS)
def freeze_just_after_a_new_brennwert(scene, kind):
    location, volumes = meters.gas_by_volume(scene)
    meters.set_gas_quality(scene, location, brennwert_kwh_per_m3="10", zustandszahl=ZUSTANDSZAHL)
    Gauge(scene, location).read(daily(location, states_of(volumes, 800)))
    meters.set_gas_quality(scene, location, brennwert_kwh_per_m3=BRENNWERT)
    name = f"gas-{location.id}"
    scene.doors.call("FreezeSettlement", name=name, malo_ids=[location.id], **scene.month.period)
    [line] = scene.doors.wire.get(table="settlement_lines", name=name).to_pylist()
    scene.require(line["total_kwh"] == total(location.values), "the old energy was frozen")


@case(HOUSEHOLD, FACTORY)
def energy_moves_between_tariffs(scene, kind):
    """After the freeze, an hour that was counted as NT turns out to be HT."""
    location = scene.enrol(scene.location(kind))
    location.made_up |= {"ht_kwh", "nt_kwh"}
    hour = in_tariff(location.days(6, 7).of(location.truth), "ht")[:4]
    registers = {tariff: meters.tariff_register(location, tariff) for tariff in ("ht", "nt")}
    for tariff, misbooked in (("ht", set_to(hour, 0)), ("nt", hour)):
        values = meters.tariff_values(location.truth, tariff, side_by_side=True)
        scene.send(registers[tariff], list({v.start: v for v in values + misbooked}.values()))
    yield
    # A correction would change the quality too, and be listed for that alone.
    scene.send(registers["ht"], hour)
    scene.send(registers["nt"], set_to(hour, 0))
    location.made_up.clear()


@case(HOUSEHOLD, SOLAR, GAS)
def values_overflow_a_sum(scene, kind):
    """Two MeLos report the largest value that can be stored, at the same time."""
    location, melos = meters.behind_melos(scene, kind, 2)
    scene.enrol(location, melo_ids=meters.ids_of(melos))
    hour = scene.some_hours(location, 1)
    for register, values in melos.items():
        scene.send(register, hour.outside(values))
        scene.send(register, set_to(hour.of(values), 10**12 - 1), "flight")
    location.expect_block("IMPLAUSIBLE")
    location.overflows = True
    yield
    for register, values in melos.items():
        scene.doors.correct(register, hour.of(values))


@case(HOUSEHOLD, GAS)
def delivery_that_closed_an_order_is_withdrawn(scene, kind):
    location = scene.enrol(scene.location(kind))
    scene.send(location.register, location.history)
    order = scene.order_reading(location, 15)

    def status():
        return scene.doors.call("GetReadingOrder", order_id=order)["order"]["status"]

    withdraw = scene.send(location.register, location.values)
    scene.require(status() == "AUSGEFUEHRT", "the delivery did not close the order")
    withdraw()
    scene.require(status() == "OFFEN", "the order is not owed again")
    location.expect_block("MISSING")
    yield
    scene.send(location.register, location.values)


@on_profile(HOUSEHOLD, SOLAR, GAS)
def mistyped_id_is_undone(scene, location):
    mistyped = replace(location.register, malo_id=scene.new_malo_id())
    withdraw = scene.send(mistyped, location.days(-3, 4).of(location.truth))
    withdraw()
    scene.send(location.register, location.values)
