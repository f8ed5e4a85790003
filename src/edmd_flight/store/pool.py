"""A bounded pool of ADBC connections, which the driver does not bring itself."""

import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from adbc_driver_manager import Error
from adbc_driver_postgresql import dbapi

from domain.errors import Unavailable
from edmd_flight.config import DatabaseConfig

# An acknowledged commit must be on disk, so `synchronous_commit = off` is overruled. Stricter
# settings stand. Compiling our short statements would take longer than running them.
_SESSION_SETTINGS = """
    SELECT set_config('application_name', 'edmd', false),
           set_config('jit', 'off', false),
           set_config('default_transaction_isolation', 'read committed', false),
           set_config('synchronous_commit',
                      replace(current_setting('synchronous_commit'), 'off', 'on'), false)
"""
_URL = re.compile(r"^((?:\w+://[^@/]*@)?[^?]*)\??")


@dataclass
class _Pooled:
    connection: dbapi.Connection
    opened_at: float = field(default_factory=time.monotonic)
    used_at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class PoolUse:
    in_use: int
    waiting: int


class Pool:
    """Thread-safe. Connections open when first needed, and the most recent is reused first."""

    def __init__(self, url: str, config: DatabaseConfig) -> None:
        self._url = _with_connect_timeout(url, config.acquire_timeout_secs)
        self._config = config
        self._slots = threading.BoundedSemaphore(config.pool_size)
        self._lock = threading.Lock()
        self._idle: list[_Pooled] = []
        self._wanted = 0

    @contextmanager
    def connection(self, opening: str) -> Iterator[dbapi.Connection]:
        """A connection in a transaction that began with `opening`, and ends in a rollback."""
        with self._slot():
            pooled = self._begin(opening)
            try:
                yield pooled.connection
            finally:
                self._give_back(pooled)

    def use(self) -> PoolUse:
        wanted, size = self._wanted, self._config.pool_size
        return PoolUse(in_use=min(wanted, size), waiting=max(wanted - size, 0))

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for pooled in idle:
            _close(pooled)

    @contextmanager
    def _slot(self) -> Iterator[None]:
        with self._lock:
            self._wanted += 1
        try:
            if not self._slots.acquire(timeout=self._config.acquire_timeout_secs):
                raise Unavailable("every database connection is busy (pool_size)")
            try:
                yield
            finally:
                self._slots.release()
        finally:
            with self._lock:
                self._wanted -= 1

    def _begin(self, opening: str) -> _Pooled:
        """An idle connection may have died with a restart of PostgreSQL; `opening` finds out."""
        while pooled := self._take_idle():
            with suppress(Error):
                return _opened(pooled, opening)
        pooled = _opened(_Pooled(dbapi.connect(self._url)), _SESSION_SETTINGS)
        pooled.connection.commit()
        return _opened(pooled, opening)

    def _take_idle(self) -> _Pooled | None:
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

    def _give_back(self, pooled: _Pooled) -> None:
        try:
            pooled.connection.rollback()
        except Error:
            _close(pooled)
            return
        pooled.used_at = time.monotonic()
        with self._lock:
            self._idle.append(pooled)


def _with_connect_timeout(url: str, timeout_secs: float) -> str:
    """Without one, libpq waits for ever for a host that accepts a connection and says nothing.

    The URL's own parameters come later, and so prevail. For libpq, a password may hold a `?`.
    """
    address, parameters = _URL.split(url, maxsplit=1)[1:]
    # Before version 17, libpq raises anything shorter to two seconds.
    return f"{address}?connect_timeout={max(math.ceil(timeout_secs), 2)}&{parameters}"


def _opened(pooled: _Pooled, statement: str) -> _Pooled:
    try:
        with pooled.connection.cursor() as cursor:
            cursor.adbc_statement.set_sql_query(statement)
            cursor.adbc_statement.execute_update()
    except Error:
        _close(pooled)
        raise
    return pooled


def _close(pooled: _Pooled) -> None:
    with suppress(Error):
        pooled.connection.close()
