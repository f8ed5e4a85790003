"""A bounded pool of ADBC connections, which the driver does not bring itself."""

import math
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field

from adbc_driver_manager import Error
from adbc_driver_postgresql import dbapi

from edmd_flight.config import DatabaseConfig
from edmd_flight.store.fair_share import FairShare
from edmd_flight.store.silence import Line, Watch

CONNECT_TIMEOUT_SECS = 10
TRIVIAL_TIMEOUT_SECS = 10
"""For beginning a transaction and rolling it back, which wait for nothing."""

# An acknowledged commit must be on disk, so `synchronous_commit = off` is overruled. Stricter
# settings stand. Compiling our short statements would take longer than running them. PostgreSQL
# must notice a server that has vanished or frozen, to free its locks. A wait for a lock outlasts
# that, but ends too, or all that a frozen server has queued would get the lock in turn.
_SESSION_SETTINGS = """
    SELECT set_config('application_name', 'edmd', false),
           set_config('jit', 'off', false),
           set_config('tcp_keepalives_idle', '15', false),
           set_config('tcp_keepalives_interval', '5', false),
           set_config('tcp_keepalives_count', '3', false),
           set_config('idle_in_transaction_session_timeout', '{stall_ms}', false),
           set_config('lock_timeout', (2 * {stall_ms})::text, false),
           set_config('default_transaction_isolation', 'read committed', false),
           set_config('synchronous_commit',
                      replace(current_setting('synchronous_commit'), 'off', 'on'), false),
           pg_backend_pid() AS pid
"""
# A later transaction under the same pid is somebody else's.
_END_LOST_TRANSACTION = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid = {pid} AND usename = current_user AND application_name = 'edmd'
      AND xact_start < clock_timestamp() - make_interval(secs => {secs_ago:f})
"""
_URL = re.compile(r"^((?:\w+://[^@/]*@)?[^?]*)\??")


@dataclass
class Pooled:
    connection: dbapi.Connection
    line: Line
    answer_timeout_secs: float
    backend_pid: int = 0
    opened_at: float = field(default_factory=time.monotonic)
    used_at: float = field(default_factory=time.monotonic)

    def awaiting(self, most_secs: float = math.inf) -> AbstractContextManager[None]:
        """Every call that waits for PostgreSQL is made within this."""
        return self.line.awaiting(min(most_secs, self.answer_timeout_secs))


@dataclass(frozen=True)
class PoolUse:
    in_use: int
    waiting: int


class Pool:
    """Thread-safe. Connections open when first needed, and the most recent is reused first."""

    def __init__(self, url: str, config: DatabaseConfig, answer_timeout_secs: float) -> None:
        self._url, self._config, self._answer_timeout_secs = url, config, answer_timeout_secs
        self._watch = Watch()
        self._slots = FairShare(
            config.pool_size, "the tenant's share of the database connections is busy (pool_size)"
        )
        self._lock = threading.Lock()
        self._idle: list[Pooled] = []
        self._lost: deque[tuple[int, float]] = deque(maxlen=config.pool_size)
        """The backends whose connections broke in a transaction, and when."""

    @contextmanager
    def connection(self, tenant: str, opening: str) -> Iterator[Pooled]:
        """A connection in a transaction that began with `opening`, and ends in a rollback."""
        with self._slots.one(tenant, self._config.acquire_timeout_secs):
            pooled = self._begin(opening)
            try:
                yield pooled
            finally:
                self._give_back(pooled)

    def use(self) -> PoolUse:
        return PoolUse(self._slots.in_use, self._slots.waiting)

    def close(self) -> None:
        self._watch.close()
        self._close_idle()

    def _close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for pooled in idle:
            _close(pooled)

    def _begin(self, opening: str) -> Pooled:
        """An idle connection may have died with a restart of PostgreSQL; `opening` finds out."""
        if pooled := self._take_idle():
            with suppress(Error):
                return self._opened(pooled, opening)
            # The others have most likely died too, and each could take a timeout to show it.
            self._close_idle()
        return self._opened(self._connect(), opening)

    def _connect(self) -> Pooled:
        # Before version 17, libpq raises anything shorter to two seconds.
        secs = min(max(math.ceil(self._config.acquire_timeout_secs), 2), CONNECT_TIMEOUT_SECS)
        line = Line(self._watch)
        url = _with_parameters(self._url, f"connect_timeout={secs}&{line.url_parameters}")
        # The driver asks for the catalog of types, which `connect_timeout` does not cover.
        with line.awaiting(3 * CONNECT_TIMEOUT_SECS):
            pooled = Pooled(dbapi.connect(url), line, self._answer_timeout_secs)
        with _starting(pooled) as cursor:
            stall_ms = round(self._config.stall_timeout_secs * 1000)
            cursor.execute(_SESSION_SETTINGS.format(stall_ms=stall_ms))
            pooled.backend_pid = cursor.fetch_arrow_table()["pid"][0].as_py()
            pooled.connection.commit()
        return pooled

    def _opened(self, pooled: Pooled, opening: str) -> Pooled:
        with _starting(pooled) as cursor:
            if self._lost:
                self._end_lost_transactions(cursor)
            _run(cursor, opening)
        return pooled

    def _end_lost_transactions(self, cursor: dbapi.Cursor) -> None:
        """Behind a proxy, PostgreSQL may never learn of the loss, and keep the locks."""
        with self._lock:
            lost = list(self._lost)
        for pid, lost_at in lost:
            _run(cursor, _END_LOST_TRANSACTION.format(pid=pid, secs_ago=time.monotonic() - lost_at))
        cursor.connection.commit()
        with self._lock:
            for entry in set(lost).intersection(self._lost):
                self._lost.remove(entry)

    def _take_idle(self) -> Pooled | None:
        now, config = time.monotonic(), self._config
        with self._lock:
            spare = self._idle[: max(len(self._idle) - config.min_connections, 0)]
            expired = [
                pooled
                for pooled in self._idle
                if now - pooled.opened_at > config.max_lifetime_secs
                or (pooled in spare and now - pooled.used_at > config.idle_timeout_secs)
            ]
            self._idle = [pooled for pooled in self._idle if pooled not in expired]
            taken = self._idle.pop() if self._idle else None
        for pooled in expired:
            _close(pooled)
        return taken

    def _give_back(self, pooled: Pooled) -> None:
        try:
            with pooled.awaiting(TRIVIAL_TIMEOUT_SECS):
                pooled.connection.rollback()
        except Error:
            _close(pooled)
            with self._lock:
                self._lost.append((pooled.backend_pid, time.monotonic()))
            return
        pooled.used_at = time.monotonic()
        with self._lock:
            self._idle.append(pooled)


def _with_parameters(url: str, parameters: str) -> str:
    """The URL's own come later, and so prevail. For libpq, a password may hold a `?`."""
    address, own = _URL.split(url, maxsplit=1)[1:]
    return f"{address}?{parameters}&{own}"


@contextmanager
def _starting(pooled: Pooled) -> Iterator[dbapi.Cursor]:
    try:
        with pooled.awaiting(TRIVIAL_TIMEOUT_SECS), pooled.connection.cursor() as cursor:
            yield cursor
    except Error:
        _close(pooled)
        raise


def _run(cursor: dbapi.Cursor, statement: str) -> None:
    cursor.adbc_statement.set_sql_query(statement)
    cursor.adbc_statement.execute_update()


def _close(pooled: Pooled) -> None:
    with suppress(Error):
        pooled.connection.close()
