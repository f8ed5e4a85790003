"""What MSCONS's codes mean: qualifiers, units, and what an OBIS code leaves unsaid."""

from domain import pids
from domain.obis import parse_obis, register_of
from domain.obis import sparte_of as sparte_of_code
from domain.units import ScaledUnit, parse_unit
from domain.vocabulary import Quality, SeriesKind, Sparte

QUALITIES = {
    "220": Quality.MEASURED,
    "46": Quality.MEASURED,
    "79": Quality.CALCULATED,
    "Z31": Quality.CALCULATED,
    "Z47": Quality.CALCULATED,
    "67": Quality.SUBSTITUTED,
    "187": Quality.ESTIMATED,
    "201": Quality.ESTIMATED,
    "Z18": Quality.PRELIMINARY,
    "20": Quality.FAULTY,
}
NO_VALUE = "Z30"
KINDS_BY_QUALIFIER = {"Z31": SeriesKind.DELIVERY_NOTE, "Z47": SeriesKind.PRICE_CAP}
STATE_PIDS = (13002, 13017)
UNITS = {
    code: parse_unit(spelling)
    for code, spelling in {
        "WHR": "Wh",
        "KWH": "kWh",
        "MWH": "MWh",
        "GWH": "GWh",
        "K3": "kvarh",
        "KWT": "kW",
        "KVR": "kvar",
        "MTQ": "m³",
    }.items()
}

_METERED_KINDS = (
    *(SeriesKind.BILLING, SeriesKind.TYP2, SeriesKind.PRE_SUPPLY),
    *(SeriesKind.BALANCED, SeriesKind.PRICE_CAP),
)
_ELECTRICITY_SPANS = (9, 29)
_GAS_AMOUNT = 86
_GAS_VOLUMES = range(1, 27)
_GAS_ENERGIES = range(31, 37)
_LOW_TARIFF = 2
_COUNTERS = {
    Sparte.STROM: ((1, 8), (2, 8)),
    Sparte.GAS: ((1, 0), (3, 0)),
    Sparte.WAERME: ((1, 0), (1, 8)),
    Sparte.WASSER: ((1, 0), (1, 8)),
}


def sparte_of(code: str, pid: int | None) -> Sparte:
    return sparte_of_code(code, pids.sparte_of(pid) if pid else Sparte.STROM)


def kind_of(pid: int | None) -> SeriesKind:
    return pids.kind_of(pid) if pid else SeriesKind.BILLING


def is_metered(pid: int | None) -> bool:
    """Transfer, allocation and Redispatch series can hold anything, even the speed of the wind."""
    return kind_of(pid) in _METERED_KINDS


def implied_unit(code: str, sparte: Sparte) -> ScaledUnit:
    """The unit of a quantity that states none."""
    register = register_of(code, sparte)
    return ScaledUnit(register.implied_unit or register.unit)


def can_be_state(code: str) -> bool:
    """False for a code that only makes sense over a stretch of time."""
    obis = parse_obis(code)
    if obis is None:
        return False
    if obis.sparte == Sparte.GAS:
        counts = obis.quantity in _GAS_VOLUMES or obis.quantity in _GAS_ENERGIES
        return counts and obis.processing != _GAS_AMOUNT
    return obis.processing not in _ELECTRICITY_SPANS


def counts_energy(code: str) -> bool:
    """Whether a gauge can hold the register's states. Gas counts as the meter measured it."""
    obis = parse_obis(code)
    if obis is None or obis.sparte is None or obis.tariff > _LOW_TARIFF:
        return False
    return (obis.quantity, obis.processing) in _COUNTERS[obis.sparte]
