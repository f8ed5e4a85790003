"""What all clients share: a seeded mind, a journal, and retries on either server."""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random

from torture.clients.asking import SHAPES
from torture.clients.connection import FAILURES, Address, Connection, reason_given
from torture.journal import now_us
from torture.portfolio import Portfolio

RETRY_PAUSE_SECS = 0.25
PERSISTENT = 400
"""Attempts for what a run cannot do without."""

_OPEN = (None, "OUTCOME_UNKNOWN", "INTERNAL")
_PASSING = (*_OPEN, "UNAVAILABLE", "ABANDONED", "LIMIT_EXCEEDED")


@dataclass(frozen=True)
class Setting:
    """All that a client is told of its run."""

    seed: int
    portfolio: Portfolio
    journals: Path
    servers: tuple[Address, ...]
    broker: str | None
    topic: str


class Client:
    def __init__(self, setting, name, journal):
        self.setting, self.name, self.journal = setting, name, journal
        self.portfolio = setting.portfolio
        self.random = Random(f"{setting.seed} {name}")
        self._numbers = itertools.count()
        # How often a call fails depends on timing, which must not shift what is written next.
        self._chance = Random(f"{setting.seed} {name} retries")
        self._connections = {}

    def new_label(self):
        return f"w-{self.name}-{next(self._numbers)}"

    def announce(self, door, tenant, kind, **fields):
        write = {"label": self.new_label(), "tenant": tenant, "door": door, "kind": kind, **fields}
        self.journal.note("write", **write)
        return write

    def write(self, send, tenant, kind, attempts=None, **fields):
        """Gives the write with its receipt, or None. Like real clients, it may give up early."""
        write = self.announce(send.__name__, tenant, kind, **fields)
        for attempt in range(attempts or self._chance.choice([1, 8, 8])):
            receipt, reason = self._attempt(send, write)
            if receipt is not None:
                if self._chance.random() < 0.15:
                    # As if the receipt had been lost.
                    attempt += self._attempt(send, write)[0] is None
                return write | receipt | {"is_settled": attempt == 0}
            if reason not in _PASSING:
                break
        return None

    def read(self, ask, tenant, query, attempts=1, **marks):
        """Gives the query with the instant that was read, or None."""

        def read_once(connection):
            began_us = now_us()
            as_of_us, answer = ask(connection, query)
            asked = {"door": ask.__name__, "shape": SHAPES[ask], "tenant": tenant, "query": query}
            self.journal.note(
                "read", **asked, **marks, began_us=began_us, as_of_us=as_of_us, answer=answer
            )
            return query | {"as_of_us": as_of_us}

        return self.call(ask.__name__, tenant, read_once, attempts)

    def call(self, door, tenant, act, attempts=1):
        """For what stores no readings. Gives what `act(connection)` does, or None."""
        for _ in range(attempts):
            result, failure = self._on_either_server(tenant, act)
            if failure is None:
                return result
            self.journal.note("failure", door=door, **failure)
            if failure["reason"] not in _PASSING:
                break
        return None

    def _attempt(self, send, write):
        named = {"label": write["label"], "door": write["door"]}
        self.journal.note("attempt", **named)
        receipt, failure = self._on_either_server(write["tenant"], lambda way: send(way, write))
        if failure is None:
            self.journal.note("answer", **named, outcome="acknowledged", **receipt)
            return receipt, None
        outcome = "unknown" if failure["reason"] in _OPEN else "refused"
        self.journal.note("answer", **named, outcome=outcome, **failure)
        return None, failure["reason"]

    def _on_either_server(self, tenant, act):
        way = (self._chance.choice(self.setting.servers), tenant)
        connection = self._connections.pop(way, None) or Connection(*way)
        try:
            result = act(connection)
        except FAILURES as error:
            failure = {"reason": reason_given(error), "error": str(error)[:400]}
            time.sleep(RETRY_PAUSE_SECS)
            return None, failure
        self._connections[way] = connection
        return result, None
