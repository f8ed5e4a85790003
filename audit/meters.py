"""Meters that do not send one load profile: gauges, tariff registers and MeLos."""

from dataclasses import replace
from decimal import Decimal
from functools import reduce
from itertools import accumulate

from audit.loads import GAS
from audit.month import added, scaled, set_to, tariff_of

BRENNWERT, ZUSTANDSZAHL = Decimal("11.2"), Decimal("0.95")


def states_of(values, first_state):
    """The instants and states of a register that counts these values."""
    instants = [values[0].start, *(value.end for value in values)]
    states = accumulate((value.amount for value in values), initial=Decimal(first_state))
    return list(zip(instants, states, strict=True))


def daily(location, states):
    """The states at which a day begins."""
    days = range(-location.month.history_days, 32)
    starts = {location.days(day, day).start for day in days}
    return [state for state in states if state[0] in starts]


class Gauge:
    def __init__(self, scene, location, at=None, source="remote", **fields):
        self._scene, self._kind, self._source = scene, location.kind, source
        is_volume = self._kind.sparte in ("GAS", "WASSER")
        self.id = scene.doors.call(
            "CreateGauge",
            malo_id=at or location.id,
            sparte=self._kind.sparte,
            type="VOLUME" if is_volume else "ENERGY",
            unit="m³" if is_volume else "kWh",
            settings=[{"source": source.upper()}],
            **fields,
        )["gauge"]["gauge_id"]

    def read(self, states, **columns):
        """Stores states as the scene has them arrive. Gives a function that undoes that."""
        if self._kind.direction == "export":
            columns["direction"] = "export"
        undos = [
            self._scene.doors.readings(self.id, piece, self._source, **columns)
            for piece in self._scene.pieces(states, self._kind.sparte)
        ]
        return lambda: [undo() for undo in undos]


def gas_by_volume(scene):
    """A gas location, and the volumes from which its true energy follows."""
    volumes = GAS.values(scene.rng, scene.month)
    # Whole hundredths of a cubic metre convert without rounding.
    volumes = [value._replace(amount=round(value.amount / 10, 2)) for value in volumes]
    return scene.enrol(scene.location(GAS, scaled(volumes, BRENNWERT * ZUSTANDSZAHL))), volumes


def set_gas_quality(scene, location, **factors):
    whole = {"dtm_from": location.truth[0].start, "dtm_to": location.truth[-1].end}
    scene.doors.call("SetGasQuality", malo_id=location.id, **whole, **factors)


def tariff_register(location, tariff):
    code = location.kind.obis.removesuffix("0") + {"ht": "1", "nt": "2"}[tariff]
    return replace(location.register, obis_code=code)


def tariff_values(values, tariff, side_by_side):
    """What a tariff register reports. Outside its hours that is zeros, or else nothing."""
    return [
        value if tariff_of(value) == tariff else zero
        for value, zero in zip(values, set_to(values, 0), strict=True)
        if side_by_side or tariff_of(value) == tariff
    ]


def amount_register(location):
    """The register of the location's period amounts."""
    is_gas = location.kind.sparte == "GAS"
    code = "7-0:33.86.0" if is_gas else location.kind.obis.replace(".29.", ".9.")
    return replace(location.register, obis_code=code)


def behind_melos(scene, kind, count):
    """A MaLo that is not enrolled yet, and the true values of each of its MeLos by register."""
    parts = [kind.values(scene.rng, scene.month) for _ in range(count)]
    location = scene.location(kind, reduce(added, parts))
    return location, {replace(location.register, malo_id=scene.new_melo_id()): p for p in parts}


def ids_of(melos):
    return [register.malo_id for register in melos]
