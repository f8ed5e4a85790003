"""MSCONS Prüfidentifikatoren, and which table the intervals of each may enter."""

from domain.errors import InvalidInput
from domain.vocabulary import SeriesKind

TYP2_PID = 13027
_BILLING_PIDS = frozenset({13002, 13007, 13008, 13009, 13015, 13016, 13017, 13018, 13019, 13025})
_NON_BILLING_PIDS = frozenset({13005, 13013, 13020, 13021, 13022, 13023, 13026})
_CANCELLATION_PID = 13006


def check_pid(pid: int, kind: SeriesKind) -> None:
    if pid == TYP2_PID:
        if kind != SeriesKind.TYP2:
            raise InvalidInput(f"pid {pid} carries Typ-2 values, which go to esa_typ2_reads only")
    elif pid in _BILLING_PIDS:
        if kind != SeriesKind.BILLING:
            raise InvalidInput(f"pid {pid} carries billing values, which go to meter_reads")
    elif pid in _NON_BILLING_PIDS:
        raise InvalidInput(
            f"pid {pid} carries transfer, allocation or Redispatch series, not reads"
        )
    elif pid == _CANCELLATION_PID:
        raise InvalidInput(f"pid {pid} cancels a message, and carries no values")
    else:
        raise InvalidInput(f"pid {pid} is not a known MSCONS Prüfidentifikator")
