"""Values that cannot be true, in the light of the series' history."""

from decimal import Decimal

from audit.cases.case import case, on_profile
from audit.loads import FACTORY, GAS, HOUSEHOLD, SOLAR, WATER
from audit.meters import (
    Gauge,
    behind_melos,
    daily,
    ids_of,
    states_of,
    tariff_register,
    tariff_values,
)
from audit.month import DAYS, Value, scaled, set_to, total


def _blocked_until_mended(scene, location, false_values):
    mend = scene.send_falsified(location, false_values)
    location.expect_block("IMPLAUSIBLE")
    yield
    mend()


def _from_some_day(scene, location):
    return location.days(scene.rng.randrange(3, 18), DAYS).of(location.truth)


def _three_weeks(scene, location):
    first = scene.rng.randrange(DAYS - 20)
    return location.days(first, first + 21).of(location.truth)


@on_profile(HOUSEHOLD, FACTORY, SOLAR, GAS, WATER)
def thousand_times_too_much(scene, location):
    false_values = scaled(_from_some_day(scene, location), 1000)
    yield from _blocked_until_mended(scene, location, false_values)


@on_profile(HOUSEHOLD, FACTORY, SOLAR, GAS)
def thousand_times_too_little(scene, location):
    false_values = scaled(_from_some_day(scene, location), "0.001")
    yield from _blocked_until_mended(scene, location, false_values)


@on_profile(HOUSEHOLD, FACTORY, SOLAR, GAS, WATER)
def error_codes(scene, location):
    hit = scene.rng.sample(scene.some_hours(location, 12).of(location.truth), 3)
    yield from _blocked_until_mended(scene, location, set_to(hit, "99999.999"))


@on_profile(HOUSEHOLD, SOLAR, GAS)
def negative_value(scene, location):
    scene.door = "flight"
    hit = scene.some_hours(location, 1).of(location.truth)[:1]
    yield from _blocked_until_mended(scene, location, set_to(hit, -3))


@on_profile(HOUSEHOLD, FACTORY, SOLAR, GAS)
def stuck_at_one_value(scene, location):
    values = _three_weeks(scene, location)
    amount = scene.rng.choice([value.amount for value in location.values if value.amount])
    yield from _blocked_until_mended(scene, location, set_to(values, amount))


@on_profile(HOUSEHOLD, FACTORY)
def stuck_at_zero(scene, location):
    yield from _blocked_until_mended(scene, location, set_to(_three_weeks(scene, location), 0))


@on_profile(HOUSEHOLD, SOLAR, GAS)
def states_sent_as_intervals(scene, location):
    # An import may notice, and refuse the file.
    scene.door = scene.rng.choice(("flight", "push"))
    states = dict(states_of(location.values, 12_345))
    false_values = [Value(start, end, states[end]) for start, end, _ in location.values]
    yield from _blocked_until_mended(scene, location, false_values)


@on_profile(HOUSEHOLD, SOLAR)
def capacity_set_afterwards(scene, location):
    """The value is too high for the connection, though not for the series' history."""
    highest = max(value.amount for value in location.truth)
    hit = [max(location.values, key=lambda value: value.amount)]
    mend = scene.send_falsified(location, set_to(hit, highest * Decimal("1.5")))
    location.supplies = location.supplies or [scene.new_supply()]
    scene.enrol(location, capacity_kw=highest * 5)
    location.expect_block("IMPLAUSIBLE")
    yield
    mend()


@case(HOUSEHOLD, FACTORY)
def one_tariff_is_implausible(scene, kind):
    location = scene.enrol(scene.location(kind))
    location.measured |= {"ht_kwh", "nt_kwh"}
    side_by_side, days = scene.rng.random() < 0.5, location.days(15, DAYS)
    sound, faulty = (
        (tariff_register(location, tariff), tariff_values(location.truth, tariff, side_by_side))
        for tariff in scene.rng.sample(("ht", "nt"), 2)
    )
    scene.send(*sound)
    yield from _one_register_off(scene, location, *faulty, days)


@case(HOUSEHOLD, FACTORY)
def one_of_two_melos_is_implausible(scene, kind):
    location, melos = behind_melos(scene, kind, 2)
    scene.enrol(location, melo_ids=ids_of(melos))
    sound, faulty = melos.items()
    scene.send(*sound)
    yield from _one_register_off(scene, location, *faulty, location.days(15, DAYS))


def _one_register_off(scene, location, register, values, days):
    """The other register keeps the location's sum from looking as wrong as it is."""
    factor = scene.rng.choice((1000, "0.001", 0))
    scene.send(register, days.outside(values) + scaled(days.of(values), factor))
    location.expect_block("IMPLAUSIBLE")
    yield
    scene.send(register, days.of(values))


@case(HOUSEHOLD, FACTORY)
def register_state_stands_still(scene, kind):
    has_profile = scene.rng.random() < 0.5
    location = scene.enrol(scene.location(kind, has_profile=has_profile))
    stuck_from, states = location.days(10, DAYS).start, states_of(location.truth, 6000)
    states = states if has_profile else daily(location, states)
    last, gauge = dict(states)[stuck_from], Gauge(scene, location)
    gauge.read([(instant, min(state, last)) for instant, state in states])
    location.expect_block("IMPLAUSIBLE", "MISSING")
    yield
    gauge.read([state for state in states if state[0] > stuck_from])


@case(HOUSEHOLD)
def heat_pump(scene, kind):
    """The new level is true. Accepting its first days must clear the later ones too."""
    location = scene.enrol(scene.location(kind))
    heated = location.days(10, DAYS).of(location.truth)
    extra = (Decimal(scene.rng.randrange(900, 1500)) / 1000 for _ in heated)
    location.revise([value._replace(amount=value.amount + next(extra)) for value in heated])
    scene.send(location.register, location.truth)
    location.expect_block("IMPLAUSIBLE")
    location.total_stands = True
    yield
    scene.accept(location, location.days(10, 13))


@case(HOUSEHOLD, SOLAR, WATER)
def nine_false_zeros(scene, kind):
    location = scene.enrol(scene.location(kind, has_profile=False))
    states = daily(location, states_of(location.truth, 400))
    first = scene.month.history_days + scene.rng.randrange(1, 18)
    yield from _false_zeros(scene, location, states, states[first : first + 9])


@case(HOUSEHOLD, WATER)
def false_first_state(scene, kind):
    location = scene.location(kind, has_profile=False)
    location.supplies = [scene.new_supply(first=0)]
    states = daily(scene.enrol(location), states_of(location.values, 12_345))
    yield from _false_zeros(scene, location, states, states[:1])


def _false_zeros(scene, location, states, hit):
    gauge = Gauge(scene, location)
    gauge.read([(state[0], Decimal(0)) if state in hit else state for state in states])
    location.allow_block("MISSING", "IMPLAUSIBLE")
    billed = scene.billed_total(location)
    scene.require(billed <= total(location.values), f"the register is booked: {billed}")
    yield
    gauge.read(hit)
