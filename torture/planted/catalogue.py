"""The planted bugs: what each does, the faults that bring it out, and how it must show."""

from dataclasses import dataclass

from torture.faults import Havoc

_WRONG_ANSWERS = ("wrong rows", "wrong totals", "changed past")


@dataclass(frozen=True)
class Bug:
    name: str
    """That of its function in `bugs`."""
    shows_as: tuple[str, ...]
    """The kinds of violation that count as catching it."""
    faults: tuple = (Havoc.cut_clients_off,) * 2


BUGS = (
    Bug("ack_before_commit", ("lost",), (Havoc.kill_postgres, Havoc.lose_commits) * 2),
    Bug("lost_idempotency", ("doubled",), (Havoc.lose_receipts,) * 2),
    Bug("half_stream_stored", ("torn",), (Havoc.kill_streaming_client, Havoc.cut_clients_off) * 3),
    Bug("stamp_by_slow_clock", _WRONG_ANSWERS, (Havoc.kill_other_client,) * 4),
    Bug("archiver_drops_rows", _WRONG_ANSWERS),
    Bug("both_tiers_counted", _WRONG_ANSWERS),
    Bug("cold_error_swallowed", _WRONG_ANSWERS, (Havoc.kill_servers_without_object_store,)),
    Bug("tenant_leak", ("wrong totals",)),
    Bug("erasure_skips_deliveries", ("trace",)),
)
