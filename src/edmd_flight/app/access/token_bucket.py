"""A token bucket: an allowance that refills at a steady rate, up to a capacity."""

from collections.abc import Callable
from typing import TypeAlias

Clock: TypeAlias = Callable[[], float]
"""Gives seconds since any fixed instant, and never runs backwards."""

# Without it, rounding could refuse a caller who waited exactly as long as they were told to.
ROUNDING_TOLERANCE_TOKENS = 1e-6


class TokenBucket:
    """Starts full. It is not thread-safe: its owner holds a lock around it."""

    def __init__(self, tokens_per_second: float, capacity: float, clock: Clock) -> None:
        self._tokens_per_second = tokens_per_second
        # A bucket too small for one token would refuse everything for ever.
        self._capacity = max(capacity, 1.0)
        self._clock = clock
        self._tokens = self._capacity
        self._refilled_at = clock()

    def wait_secs(self) -> float:
        """How long it is until a token can be taken; zero if one can be taken now."""
        self._refill()
        missing = 1.0 - self._tokens
        return missing / self._tokens_per_second if missing > ROUNDING_TOLERANCE_TOKENS else 0.0

    def take(self) -> None:
        """Use up a token, after `wait_secs` has said that there is one."""
        self._tokens -= 1.0

    def _refill(self) -> None:
        now = self._clock()
        earned = (now - self._refilled_at) * self._tokens_per_second
        self._tokens = min(self._capacity, self._tokens + earned)
        self._refilled_at = now
