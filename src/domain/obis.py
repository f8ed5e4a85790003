"""OBIS codes: their one spelling, and what the register behind each one measures."""

import re
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from domain.arrays import Ints, Mask
from domain.errors import InvalidInput
from domain.units import Unit, billing_unit
from domain.vocabulary import Sparte

UNLABELLED = ""
MAX_CODE_LENGTH = 40

GAUGE_CHANNELS = range(128, 191)
"""Group B of the series that are derived from gauges. The market's own codes keep below it."""
INVOICE_CHANNELS_ABOVE = 64
"""A gauge's invoices have a channel of their own, so much higher."""

_CODE = re.compile(r"(\d+)-(\d+):(\d+)\.(\d+)\.(\d+)(?:\*(\d+))?", re.ASCII)
_NO_PERIOD = 255
_FAULT_TARIFF = 63
# Places in a rank, as `_rank` packs it.
_TARIFF_DIGIT, _CHANNEL_DIGIT = 256**5, 256**4
_MAXIMUM, _PERIOD_AMOUNT, _PROFILE = 6, 9, 29
_ELECTRICITY = 1
_SPARTE_BY_MEDIUM = {
    _ELECTRICITY: Sparte.STROM,
    5: Sparte.WAERME,
    6: Sparte.WAERME,
    7: Sparte.GAS,
    8: Sparte.WASSER,
    9: Sparte.WASSER,
}
# The quantities that count gas drawn, in the order of preference: energy comes before converted
# volume, and that before volume as measured.
_GAS_QUANTITIES = (33, 31, 32, 15, 13, 11, 12, 23, 21, 22, 3, 1, 2)
_GAS_PROFILE, _GAS_MAXIMUM, _GAS_PERIOD_AMOUNT = 99, 47, 86
# By group C, the groups D of a state and of a difference: a meter's first, and then a converter's.
_GAS_STANDARD_VOLUMES = dict.fromkeys(range(1, 7), (2, 23)) | dict.fromkeys(range(11, 17), (2, 21))
_GAS_VOLUME_PROFILES, _GAS_STANDARD_PROFILES = range(21, 27), (2, 17)
_HEAT_OR_WATER_DRAWN = 1
_HEAT_OR_WATER_EXTREMES = (4, 5)


class _Shape(IntEnum):
    """The kinds of source, from the first to be billed to the last."""

    PROFILE = 0
    INTERVALS = 1
    UNLABELLED = 2
    AMOUNTS = 3


class Direction(StrEnum):
    IMPORT = "import"
    EXPORT = "export"


class GasFactor(IntEnum):
    """By their group C in an OBIS code."""

    ZUSTANDSZAHL = 52
    BRENNWERT = 54


class Obis(NamedTuple):
    """The groups of `A-B:C.D.E*F`."""

    medium: int
    channel: int
    quantity: int
    processing: int
    tariff: int
    period: int

    def __str__(self) -> str:
        code = f"{self.medium}-{self.channel}:{self.quantity}.{self.processing}.{self.tariff}"
        return code if self.period == _NO_PERIOD else f"{code}*{self.period}"

    @property
    def sparte(self) -> Sparte | None:
        return _SPARTE_BY_MEDIUM.get(self.medium)


@dataclass(frozen=True)
class Register:
    """What a series holds, as far as sums are concerned."""

    unit: Unit
    direction: Direction | None = None
    """None if the register is never billed."""
    rank: int = 0
    """At each moment the lowest rank present is billed. Equal ranks are tariffs, and add up."""


def parse_obis(code: str) -> Obis | None:
    match = _CODE.fullmatch("".join(code.split()))
    if match is None:
        return None
    obis = Obis(*(int(group) for group in match.groups(default=str(_NO_PERIOD))))
    return obis if max(obis) <= 255 else None


def normalise_obis(code: str) -> str:
    """The spelling under which a code is stored. One that is not OBIS stays as it is given."""
    code = code.strip()
    if len(code) > MAX_CODE_LENGTH or not code.isprintable():
        raise InvalidInput(f"a code has at most {MAX_CODE_LENGTH} printable characters")
    obis = parse_obis(code)
    return code if obis is None else str(obis)


@lru_cache(maxsize=4096)
def register_of(code: str, sparte: Sparte) -> Register:
    unit = billing_unit(sparte)
    if code == UNLABELLED:
        return Register(unit, Direction.IMPORT, _pack(_Shape.UNLABELLED, 0, 0, 0, 0, 0, 0))
    obis = parse_obis(code)
    if obis is None or obis.sparte is None:
        return Register(unit)
    if obis.medium == _ELECTRICITY:
        return _electricity_register(obis, unit)
    rank = _gas_rank(obis) if obis.sparte == Sparte.GAS else _heat_or_water_rank(obis)
    return Register(unit) if rank is None else Register(unit, Direction.IMPORT, rank)


def is_standard_volume(code: str) -> bool:
    """Whether the register holds gas volume at standard conditions, which needs no Zustandszahl."""
    obis = parse_obis(code)
    if obis is None or obis.sparte != Sparte.GAS:
        return False
    if obis.quantity == _GAS_PROFILE:
        return obis.processing in _GAS_VOLUME_PROFILES and obis.tariff in _GAS_STANDARD_PROFILES
    return obis.processing in _GAS_STANDARD_VOLUMES.get(obis.quantity, ())


def are_amounts(ranks: Ints) -> Mask:
    """Mark the ranks of the registers that hold period amounts."""
    return ranks >= _pack(_Shape.AMOUNTS, 0, 0, 0, 0, 0, 0)


def are_tariffs(ranks: Ints) -> Mask:
    """Mark the ranks of the registers that count one tariff, and not the total."""
    return (ranks & _TARIFF_DIGIT).astype(np.bool_)


def ranks_of_totals(ranks: Ints) -> Ints:
    """For a tariff, the rank of the total that differs from it only in group E."""
    return ranks & ~_TARIFF_DIGIT


def gauges_of(ranks: Ints) -> Ints:
    """Which of its location's gauges each register is derived from, counted from zero; or −1."""
    channels = ranks // _CHANNEL_DIGIT % 256
    return np.where(channels < GAUGE_CHANNELS.start, -1, channels % INVOICE_CHANNELS_ABOVE)


def _electricity_register(obis: Obis, unit: Unit) -> Register:
    reactive = 3 <= obis.quantity <= 8
    if obis.processing == _MAXIMUM:
        return Register(Unit.KVAR if reactive else Unit.KW)
    if reactive:
        return Register(Unit.KVARH)
    direction = {1: Direction.IMPORT, 2: Direction.EXPORT}.get(obis.quantity)
    if direction is None or obis.tariff >= _FAULT_TARIFF:
        return Register(unit)
    return Register(unit, direction, _rank(obis, _shape(obis)))


def _gas_rank(obis: Obis) -> int | None:
    if obis.quantity == _GAS_PROFILE:
        # A profile names its quantity in group D, which can be a pressure too. Its group E is no
        # tariff: higher ones are hourly differences, and lower ones register states.
        if obis.processing not in _GAS_QUANTITIES:
            return None
        total = obis._replace(processing=255 - obis.tariff, tariff=0)
        return _rank(total, _Shape.PROFILE, _GAS_QUANTITIES.index(obis.processing))
    drawn = obis.quantity in _GAS_QUANTITIES and obis.processing != _GAS_MAXIMUM
    if not drawn or obis.tariff >= _FAULT_TARIFF:
        return None
    shape = _Shape.AMOUNTS if obis.processing == _GAS_PERIOD_AMOUNT else _shape(obis)
    return _rank(obis, shape, _GAS_QUANTITIES.index(obis.quantity))


def _heat_or_water_rank(obis: Obis) -> int | None:
    drawn = obis.quantity == _HEAT_OR_WATER_DRAWN and obis.processing not in _HEAT_OR_WATER_EXTREMES
    return _rank(obis, _shape(obis)) if drawn and obis.tariff < _FAULT_TARIFF else None


def _shape(obis: Obis) -> _Shape:
    shapes = {_PROFILE: _Shape.PROFILE, _PERIOD_AMOUNT: _Shape.AMOUNTS}
    return shapes.get(obis.processing, _Shape.INTERVALS)


def _rank(obis: Obis, shape: _Shape, preference: int = 0) -> int:
    """By shape, then totals before tariffs, then low channels first.

    The remaining groups break ties, so that only the tariffs of one register are ever added.
    """
    ties = (preference, obis.processing, obis.medium, _NO_PERIOD - obis.period)
    return _pack(shape, min(obis.tariff, 1), obis.channel, *ties)


def _pack(*digits: int) -> int:
    return int.from_bytes(bytes(digits), "big")
