"""Sum meters, residuals and plants that are shared under § 42b."""

from dataclasses import replace

from audit.cases.case import case
from audit.doors import Refused
from audit.loads import FACTORY, GAS, HOUSEHOLD, SOLAR
from audit.month import added, scaled, set_to


@case(HOUSEHOLD, SOLAR, GAS)
def sum_meter_and_its_sources(scene, kind):
    _, sources = _sum_meter(scene, kind)
    for source in sources:
        scene.send(source.register, source.truth)


@case(HOUSEHOLD, SOLAR, GAS)
def source_of_a_sum_meter_is_implausible(scene, kind):
    whole, (sound, faulty) = _sum_meter(scene, kind)
    scene.send(sound.register, sound.truth)
    scene.send(faulty.register, faulty.history)
    mend = scene.send_falsified(faulty, set_to(faulty.days(8, 9).of(faulty.truth), "99999.999"))
    for location in (whole, faulty):
        location.expect_block("IMPLAUSIBLE")
    yield
    mend()


def _sum_meter(scene, kind):
    """All three get master data, and the portfolio must count their energy once."""
    sources = [scene.location(kind), scene.location(kind)]
    whole = scene.location(kind, added(*(source.truth for source in sources)))
    for source in sources:
        source.supplies = whole.supplies
        scene.enrol(source)
    rule = {"source_malo_ids": [source.id for source in sources]}
    scene.define(whole, sum=rule, sparte=kind.sparte, direction=kind.direction.upper())
    try:
        scene.enrol(whole)
    except Refused:
        whole.is_counted = False
    for source in sources:
        source.is_counted = not whole.is_counted
    return whole, sources


@case(HOUSEHOLD, FACTORY)
def shared_solar_plant(scene, kind):
    for location, metered in _community(scene, kind):
        scene.send(location.register, metered)


@case(HOUSEHOLD, FACTORY)
def hours_missing_in_a_community(scene, kind):
    """Either meter's gap leaves both the grid draw and the feed-in unknown."""
    (whole, whole_values), (late, late_values) = scene.rng.sample(_community(scene, kind), 2)
    gap = scene.some_hours(late, 30)
    scene.send(whole.register, whole_values)
    scene.send(late.register, gap.outside(late_values))
    for location in (whole, late):
        location.expect_block("MISSING")
    yield
    scene.send(late.register, gap.of(late_values))


def _community(scene, kind):
    """A tenant and a plant, each with what its MeLo measures.

    What the tenant takes of its share is neither drawn from the grid nor fed into it.
    """
    tenant, plant = scene.location(kind), scene.location(SOLAR)
    metered = [(tenant, tenant.truth), (plant, plant.truth)]
    taken = list(map(min, tenant.truth, scaled(plant.truth, "0.75")))
    for location in (tenant, plant):
        location.melo_id = scene.new_melo_id()
        location.truth = added(location.truth, scaled(taken, -1))
    rule = {"plant_melo_id": plant.melo_id, "tenant_melo_id": tenant.melo_id, "fraction": "0.75"}
    scene.define(tenant, ggv_constant_allocation=rule)
    return [(scene.enrol(location), values) for location, values in metered]


@case(FACTORY)
def negative_residual(scene, kind):
    """For two days the submeter reports more than the main meter, though nothing unusual."""
    rest, submeter = scene.location(kind), scene.location(kind)
    rest.truth = scaled(submeter.truth, "0.1")
    main = replace(rest.register, malo_id=scene.new_melo_id())
    scene.send(main, added(rest.truth, submeter.truth))
    scene.send(scene.enrol(submeter).register, submeter.history)
    scene.define(rest, residual={"total_malo_id": main.malo_id, "subtract_malo_ids": [submeter.id]})
    scene.enrol(rest, melo_ids=[main.malo_id]).expect_block("CONTRADICTORY")
    true_values = submeter.days(14, 16).of(submeter.truth)
    # Nothing at the submeter itself shows the fault.
    submeter.revise(scaled(true_values, "1.2"))
    scene.send(submeter.register, submeter.values)
    yield
    submeter.revise(true_values)
    scene.doors.correct(submeter.register, true_values)
