"""OBIS codes: their one spelling, and what the register behind each one measures."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from domain.errors import InvalidInput
from domain.units import Unit, billing_unit
from domain.vocabulary import Sparte

UNLABELLED = ""
MAX_CODE_LENGTH = 40

_CODE = re.compile(r"(\d+)-(\d+):(\d+)\.(\d+)\.(\d+)(?:\*(\d+))?", re.ASCII)
_NO_PERIOD = 255
_FAULT_TARIFF = 63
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
# The values of group C that count energy or volume drawn, in the order of preference. For gas,
# energy comes before converted volume, and that before volume as measured.
_CONSUMED_QUANTITIES = {
    Sparte.GAS: (99, 33, 31, 32, 15, 13, 11, 12, 23, 21, 22, 3, 1, 2),
    Sparte.WAERME: (1,),
    Sparte.WASSER: (1,),
}


class Direction(StrEnum):
    IMPORT = "import"
    EXPORT = "export"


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
        return Register(unit, Direction.IMPORT, _pack(2, 0, 0, 0, 0, 0, 0))
    obis = parse_obis(code)
    if obis is None or obis.sparte is None:
        return Register(unit)
    if obis.medium == _ELECTRICITY:
        return _electricity_register(obis, unit)
    quantities = _CONSUMED_QUANTITIES[obis.sparte]
    if obis.quantity not in quantities:
        return Register(unit)
    return Register(unit, Direction.IMPORT, _rank(obis, quantities.index(obis.quantity)))


def _electricity_register(obis: Obis, unit: Unit) -> Register:
    reactive = 3 <= obis.quantity <= 8
    if obis.processing == _MAXIMUM:
        return Register(Unit.KVAR if reactive else Unit.KW)
    if reactive:
        return Register(Unit.KVARH)
    direction = {1: Direction.IMPORT, 2: Direction.EXPORT}.get(obis.quantity)
    if direction is None or obis.tariff >= _FAULT_TARIFF:
        return Register(unit)
    return Register(unit, direction, _rank(obis, preference=0))


def _rank(obis: Obis, preference: int) -> int:
    """Profiles, other intervals, unlabelled ones, amounts; totals first; then low channels.

    The remaining groups break ties, so that only the tariffs of one register are ever added.
    """
    electric = obis.medium == _ELECTRICITY
    source = {_PROFILE: 0, _PERIOD_AMOUNT: 3}.get(obis.processing, 1)
    # Outside electricity, group E tells averaging periods apart, which must not be added.
    tariff = min(obis.tariff, 1) if electric else obis.tariff
    return _pack(
        source, tariff, obis.channel, preference, obis.processing, obis.medium, 255 - obis.period
    )


def _pack(*digits: int) -> int:
    return int.from_bytes(bytes(digits), "big")
