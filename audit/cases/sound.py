"""Customers with nothing wrong. None of them may be blocked."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from audit import meters
from audit.cases.case import case, on_profile
from audit.loads import CONSTANT, FACTORY, GAS, HEAT, HOUSEHOLD, SOLAR, WATER
from audit.meters import Gauge, daily, states_of
from audit.month import DAYS, HOUR, Span, Value, set_to, total


def _whole_month(scene, location):
    scene.send(location.register, location.values)


# Each is a case of its own, so that even a small utility has them all.
@on_profile(HOUSEHOLD)
def household(scene, location):
    _whole_month(scene, location)


@on_profile(FACTORY)
def factory(scene, location):
    _whole_month(scene, location)


@on_profile(SOLAR)
def solar_plant(scene, location):
    _whole_month(scene, location)


@on_profile(GAS, HEAT)
def heated_house(scene, location):
    _whole_month(scene, location)


@on_profile(CONSTANT)
def constant_load(scene, location):
    _whole_month(scene, location)


@on_profile(SOLAR, GAS, HEAT, WATER)
def ordinary_zeros(scene, location):
    location.revise(set_to(location.days(5, 26).of(location.truth), 0))
    _whole_month(scene, location)


@case(HOUSEHOLD)
def own_generation(scene, kind):
    """With a battery, the house draws nothing for days on end."""
    drawn = scene.location(kind)
    drawn.revise(set_to(drawn.days(8, 14).of(drawn.truth), 0))
    for location in (drawn, scene.location(SOLAR, malo_id=drawn.id)):
        scene.send(scene.enrol(location).register, location.truth)


@case(HOUSEHOLD, FACTORY, SOLAR)
def tariffs_side_by_side(scene, kind):
    _report_tariffs(scene, kind, side_by_side=True)


@case(HOUSEHOLD, FACTORY, SOLAR)
def tariffs_in_their_own_hours(scene, kind):
    _report_tariffs(scene, kind, side_by_side=False)


def _report_tariffs(scene, kind, side_by_side):
    location = scene.location(kind)
    location.measured |= {"ht_kwh", "nt_kwh"}
    scene.switch_supplier(location)
    scene.enrol(location)
    for tariff in ("ht", "nt"):
        values = meters.tariff_values(location.truth, tariff, side_by_side)
        scene.send(meters.tariff_register(location, tariff), values)
    if scene.rng.random() < 0.3:
        scene.send(location.register, location.truth)


@on_profile(HOUSEHOLD, SOLAR, GAS)
def profile_and_monthly_amount(scene, location):
    _whole_month(scene, location)
    scene.send(meters.amount_register(location), [location.span.amount_of(location.truth)], "push")


@case(HOUSEHOLD, SOLAR, GAS)
def monthly_amount(scene, kind):
    location = scene.location(kind, has_profile=False)
    location.supplies = [scene.new_supply(first=0)]
    scene.enrol(location)
    scene.send(meters.amount_register(location), [location.span.amount_of(location.truth)], "push")


@case(WATER)
def yearly_water_amount(scene, kind):
    location = scene.location(kind)
    location.truth = set_to(location.truth, "0.012")
    year = location.days(DAYS - 365, DAYS)
    amount = (year.end - year.start) // HOUR * Decimal("0.012")
    scene.send(meters.amount_register(scene.enrol(location)), [Value(*year, amount)], "flight")


@case(HOUSEHOLD, SOLAR, WATER)
def daily_states_with_rollover(scene, kind):
    location = scene.location(kind, has_profile=False)
    scene.switch_supplier(location)
    before_rollover = total(location.history) + total(location.days(0, 12).of(location.truth))
    states = daily(location, states_of(location.truth, 10**6 - before_rollover))
    gauge = Gauge(scene, scene.enrol(location), register_digits=6)
    gauge.read([(instant, state % 10**6) for instant, state in states])


@case(HOUSEHOLD, SOLAR)
def states_by_mscons(scene, kind):
    location = scene.enrol(scene.location(kind, has_profile=False))
    register = replace(location.register, obis_code=kind.obis.replace(".29.", ".8."))
    for states in scene.pieces(daily(location, states_of(location.truth, 52_000)), kind.sparte):
        scene.doors.mscons_states(register, states)


@case(HOUSEHOLD)
def tariff_states(scene, kind):
    location = scene.enrol(scene.location(kind, has_profile=False))
    location.measured |= {"ht_kwh", "nt_kwh"}
    gauge = Gauge(scene, location)
    for tariff, word in (("ht", "high"), ("nt", "low")):
        values = meters.tariff_values(location.truth, tariff, side_by_side=True)
        gauge.read(daily(location, states_of(values, 7000)), tariff=word)


@case(GAS)
def gas_gauge(scene, kind):
    location, volumes = meters.gas_by_volume(scene)
    factors = {"brennwert_kwh_per_m3": meters.BRENNWERT, "zustandszahl": meters.ZUSTANDSZAHL}
    meters.set_gas_quality(scene, location, **factors)
    Gauge(scene, location).read(daily(location, states_of(volumes, 5200)))


@on_profile(HOUSEHOLD, FACTORY, SOLAR)
def minute_values(scene, location):
    """Around the peak, much of each quarter-hour's energy flows in its first minute."""
    peak = max(location.values, key=lambda value: value.amount)
    hours = Span(peak.start - 2 * HOUR, peak.start + 2 * HOUR)
    shares, minute = [Decimal("0.3"), *[Decimal("0.05")] * 14], timedelta(minutes=1)
    minutes = [
        Value(start + nth * minute, start + (nth + 1) * minute, amount * share)
        for start, _, amount in hours.of(location.values)
        for nth, share in enumerate(shares)
    ]
    scene.send(location.register, sorted(hours.outside(location.values) + minutes), "flight")


@case(FACTORY)
def meter_swapped_at_one_past_ten(scene, kind):
    location = scene.enrol(scene.location(kind))
    swapped = max(location.values, key=lambda value: value.amount)
    at, old = swapped.start + timedelta(minutes=1), states_of(location.truth, 81_000)
    final = dict(old)[swapped.start] + swapped.amount / 10
    gauge = Gauge(scene, location)
    gauge.read([(instant, state if instant < at else state - final) for instant, state in old])
    register = {"source": "REMOTE", "final_value": final, "initial_value": "0"}
    scene.doors.call("ReplaceMeter", gauge_id=gauge.id, at=at, registers=[register])
