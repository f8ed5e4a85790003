"""MSCONS Prüfidentifikatoren, and the kind of series that the intervals of each belong to."""

from domain.errors import InvalidInput
from domain.vocabulary import SeriesKind, Sparte

MSCONS_PIDS = range(13000, 14000)
CANCELLATION_PID = 13006
GAS_QUALITY_PID = 13007

_GAS_PIDS = frozenset({13002, GAS_QUALITY_PID, 13008, 13009, 13013})
_KINDS = {
    **dict.fromkeys((13002, GAS_QUALITY_PID, 13008, 13009), SeriesKind.BILLING),
    **dict.fromkeys((13015, 13016, 13017, 13018, 13019, 13025), SeriesKind.BILLING),
    13027: SeriesKind.TYP2,
    13005: SeriesKind.TRANSFER,
    13013: SeriesKind.ALLOCATION,
    **dict.fromkeys((13020, 13021, 13022, 13023, 13026), SeriesKind.REDISPATCH),
}
_DESTINATIONS = {
    SeriesKind.BILLING: "billing values, which go to meter_reads",
    SeriesKind.TYP2: "Typ-2 values, which go to esa_typ2_reads only",
    SeriesKind.TRANSFER: "transfer series, which go to transfer_series only",
    SeriesKind.ALLOCATION: "gas allocations, which go to allocation_series only",
    SeriesKind.REDISPATCH: "Redispatch series, which go to redispatch_series only",
}


def kind_of(pid: int) -> SeriesKind:
    if pid == CANCELLATION_PID:
        raise InvalidInput(f"pid {pid} cancels a message, and carries no values")
    if pid not in _KINDS:
        raise InvalidInput(f"pid {pid} is not a known MSCONS Prüfidentifikator")
    return _KINDS[pid]


def sparte_of(pid: int) -> Sparte:
    """For values whose OBIS code does not say."""
    return Sparte.GAS if pid in _GAS_PIDS else Sparte.STROM


def check_pid(pid: int, kind: SeriesKind) -> None:
    if (own := kind_of(pid)) != kind:
        raise InvalidInput(f"pid {pid} carries {_DESTINATIONS[own]}")
