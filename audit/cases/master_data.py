"""Moves, and master data that arrives in several rows."""

from contextlib import suppress

from audit import meters
from audit.cases.case import case
from audit.doors import Refused
from audit.loads import FACTORY, GAS, HOUSEHOLD, SOLAR
from audit.month import DAYS


@case(HOUSEHOLD, FACTORY, SOLAR, GAS)
def move_in(scene, kind):
    _supply_only(scene, kind, scene.rng.randrange(5, 25), DAYS)


@case(HOUSEHOLD, FACTORY, SOLAR, GAS)
def move_out(scene, kind):
    _supply_only(scene, kind, -scene.month.history_days, scene.rng.randrange(5, 25))


def _supply_only(scene, kind, first, end):
    location = scene.location(kind)
    location.truth = location.days(first, end).of(location.truth)
    location.supplies = [scene.new_supply(first, end)]
    scene.send(scene.enrol(location).register, location.truth)


@case(HOUSEHOLD, SOLAR, GAS)
def row_sent_again_with_a_last_day(scene, kind):
    """The meter goes on counting, but no longer for this supplier."""
    location = scene.enrol(scene.location(kind), last_day=None)
    scene.send(location.register, location.truth)
    location.supplies = [location.supplies[0]._replace(end=20)]
    scene.enrol(location)


@case(HOUSEHOLD, FACTORY)
def feed_in_row_beside_the_first(scene, kind):
    drawn = scene.location(kind)
    fed_in = scene.location(SOLAR, malo_id=drawn.id)
    scene.switch_supplier(fed_in)
    scene.doors.call("SetMasterData", rows=scene.master_rows(drawn) + scene.master_rows(fed_in))
    for location in (drawn, fed_in):
        scene.send(location.register, location.truth)


@case(HOUSEHOLD, SOLAR, GAS)
def a_row_for_each_melo(scene, kind):
    location, melos = meters.behind_melos(scene, kind, 2)
    for register, values in melos.items():
        scene.send(register, values)
    rows = [scene.master_rows(location, melo_ids=[melo_id])[0] for melo_id in meters.ids_of(melos)]
    rows[1]["first_day"] = str(scene.month.date(-7))
    try:
        scene.doors.call("SetMasterData", rows=rows)
    except Refused:
        scene.enrol(location, melo_ids=meters.ids_of(melos))


@case(HOUSEHOLD)
def empty_list_of_locations(scene, kind):
    location = scene.enrol(scene.location(kind))
    scene.send(location.register, location.truth)
    request = scene.month.period | {"malo_ids": []}
    listed = scene.doors.call("ListBillingPeriods", **request)["billing_periods"]
    scene.require(not listed, "an empty list of locations lists some")
    with suppress(Refused):
        frozen = scene.doors.call("FreezeSettlement", name="none", validate_only=True, **request)
        scene.require(not frozen["settlement"]["totals"], "an empty list freezes some")
