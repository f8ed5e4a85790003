"""Time without values, and values that are not final."""

from audit import meters
from audit.cases.case import case, on_profile
from audit.loads import FACTORY, GAS, HOUSEHOLD, SOLAR, WATER
from audit.locations import PEAK
from audit.meters import Gauge, states_of
from audit.month import DAYS, Value, in_tariff, scaled


def _blocked_until_filled(scene, location, gap):
    location.expect_block("MISSING")
    yield
    if scene.rng.random() < 0.5:
        scene.send(location.register, gap.of(location.truth))
    else:
        location.revise(scene.substitute(location.register, gap))


@on_profile(HOUSEHOLD, FACTORY, SOLAR, GAS, WATER)
def missing_hours(scene, location):
    gap = scene.some_hours(location, scene.rng.choice((1, 5, 36)))
    scene.send(location.register, gap.outside(location.values))
    yield from _blocked_until_filled(scene, location, gap)


@on_profile(HOUSEHOLD, SOLAR, GAS)
def missing_last_day(scene, location):
    gap = location.days(DAYS - 1, DAYS)
    scene.send(location.register, gap.outside(location.values))
    yield from _blocked_until_filled(scene, location, gap)


@on_profile(HOUSEHOLD, SOLAR, GAS)
def faulty_hours(scene, location):
    gap = scene.some_hours(location, 3)
    scene.send(location.register, gap.outside(location.values))
    scene.send(location.register, gap.of(location.values), quality="FAULTY")
    yield from _blocked_until_filled(scene, location, gap)


@on_profile(HOUSEHOLD, SOLAR, GAS)
def withdrawn_day(scene, location):
    gap = location.days(11, 12)
    scene.send(location.register, gap.outside(location.values))
    withdraw = scene.send(location.register, gap.of(location.values))
    withdraw()
    yield from _blocked_until_filled(scene, location, gap)


@case(HOUSEHOLD, SOLAR, GAS)
def never_delivered(scene, kind):
    location = scene.location(kind)
    location.supplies = [scene.new_supply(first=0)]
    scene.enrol(location).expect_block("MISSING")
    yield
    scene.send(location.register, location.values)


@case(HOUSEHOLD, FACTORY, SOLAR)
def tariff_stops(scene, kind):
    yield from _tariff_stops(scene, kind, side_by_side=True)


@case(HOUSEHOLD, FACTORY)
def tariff_stops_in_its_own_hours(scene, kind):
    yield from _tariff_stops(scene, kind, side_by_side=False)


def _tariff_stops(scene, kind, side_by_side):
    location = scene.enrol(scene.location(kind))
    location.measured |= {"ht_kwh", "nt_kwh"}
    # The sun never shines at night, so only the absence of HT shows in a plant's figures.
    stopped, other = ("ht", "nt") if kind is SOLAR else scene.rng.sample(("ht", "nt"), 2)

    def report(tariff, values):
        reported = meters.tariff_values(values, tariff, side_by_side)
        scene.send(meters.tariff_register(location, tariff), reported)

    report(other, location.truth)
    report(stopped, location.history)
    location.expect_block("MISSING")
    yield
    report(stopped, location.values)


@case(HOUSEHOLD, FACTORY)
def hours_missing_in_one_tariff(scene, kind):
    location = scene.enrol(scene.location(kind))
    location.measured |= {"ht_kwh", "nt_kwh"}
    side_by_side, gap = scene.rng.random() < 0.5, scene.some_hours(location, 30)
    for tariff in ("ht", "nt"):
        register = meters.tariff_register(location, tariff)
        values = meters.tariff_values(location.truth, tariff, side_by_side)
        scene.send(register, gap.outside(values) if tariff == "nt" else values)
    location.expect_block("MISSING")
    yield
    late = meters.tariff_values(gap.of(location.truth), "nt", side_by_side)
    if scene.rng.random() < 0.5:
        scene.send(meters.tariff_register(location, "nt"), late)
    else:
        # Whatever is made up for the hours of HT would be billed on top of the truth.
        substitutes = scene.substitute(meters.tariff_register(location, "nt"), gap)
        location.revise(in_tariff(substitutes, "nt"))


@case(HOUSEHOLD, SOLAR, GAS)
def first_day_missing_after_a_move(scene, kind):
    location, first = scene.location(kind), scene.rng.randrange(5, 25)
    location.truth = location.days(first, DAYS).of(location.truth)
    location.supplies = [scene.new_supply(first)]
    gap = location.days(first, first + 1)
    scene.send(scene.enrol(location).register, gap.outside(location.truth))
    location.expect_block("MISSING")
    yield
    scene.send(location.register, gap.of(location.truth))


@case(HOUSEHOLD, FACTORY)
def lone_tariff_beside_total(scene, kind):
    location = scene.location(kind, has_profile=False)
    location.supplies = [scene.new_supply(first=0)]
    tariff = scene.rng.choice(("ht", "nt"))
    amount = location.span.amount_of(location.truth)
    scene.send(meters.amount_register(scene.enrol(location)), [amount], "flight")
    gauge = Gauge(scene, location)
    [first, *_, last] = states_of(in_tariff(location.values, tariff), 3000)
    states = [(location.span.start, first[1]), (location.span.end, last[1])]
    gauge.read(states, tariff={"ht": "high", "nt": "low"}[tariff])


@case(HOUSEHOLD, SOLAR)
def days_missing_from_states(scene, kind):
    location = scene.enrol(scene.location(kind))
    first = scene.rng.randrange(1, 25)
    gap, states = location.days(first, first + 4), states_of(location.truth, 4000)
    gauge = Gauge(scene, location)
    gauge.read([state for state in states if not gap.start < state[0] < gap.end])
    location.expect_block("MISSING")
    location.total_stands = True
    yield
    if scene.rng.random() < 0.5:
        gauge.read([state for state in states if gap.start < state[0] < gap.end])
    else:
        scene.accept(location, gap)
        location.made_up.add(PEAK)


@case(HOUSEHOLD, SOLAR, GAS)
def one_of_two_melos_missing(scene, kind):
    location, melos = meters.behind_melos(scene, kind, 2)
    scene.enrol(location, melo_ids=meters.ids_of(melos))
    gap = scene.some_hours(location, 20)
    (whole, whole_values), (late, late_values) = melos.items()
    scene.send(whole, whole_values)
    scene.send(late, gap.outside(late_values))
    location.expect_block("MISSING")
    yield
    scene.send(late, gap.of(late_values))


@on_profile(HOUSEHOLD, FACTORY, SOLAR, GAS)
def preliminary_values(scene, location):
    days = location.days(20, 22)
    preliminary = scaled(days.of(location.values), "0.9")
    scene.send(location.register, days.outside(location.values))
    scene.send(location.register, preliminary, quality="PRELIMINARY")
    true_values = days.of(location.values)
    location.revise(preliminary)
    location.expect_block("PROVISIONAL")
    location.total_stands = True
    yield
    if scene.rng.random() < 0.7:
        location.revise(true_values)
        scene.send(location.register, true_values)
    else:
        scene.accept(location, days)


@case(HOUSEHOLD, SOLAR, GAS)
def share_of_a_yearly_amount(scene, kind):
    location = scene.enrol(scene.location(kind, has_profile=False))
    register, month = meters.amount_register(location), location.span.amount_of(location.truth)
    year = Value(*location.days(DAYS - 365, DAYS), month.amount * 9)
    scene.send(register, [year], "flight")
    location.expect_block("ESTIMATED_SHARE")
    yield
    scene.doors.correct(register, [Value(year.start, month.start, month.amount * 8), month])
