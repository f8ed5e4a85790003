"""Whether the warehouse answers, as far as the last look could tell."""

import logging
import math
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

SILENCE_SECS = 5


class Health:
    """One thread checks, and any may ask. A warehouse that nobody has checked counts as up."""

    def __init__(self) -> None:
        self._has_failed = False
        self._unanswered_since = math.inf

    @property
    def is_silent(self) -> bool:
        """Then a read need not try. It would wait out its timeouts, perhaps with locks held."""
        return time.monotonic() - self._unanswered_since > SILENCE_SECS

    @property
    def is_up(self) -> bool:
        return not (self._has_failed or self.is_silent)

    def check(self, ask: Callable[[], object]) -> None:
        started = time.monotonic()
        self._unanswered_since = min(self._unanswered_since, started)
        try:
            ask()
        except OSError as error:
            if not self._has_failed:
                log.error("The warehouse is down: %s", error)
            self._has_failed = True
            if time.monotonic() - started < SILENCE_SECS:
                # A quick refusal costs a read nothing, and the read sees its end at once.
                self._unanswered_since = math.inf
        else:
            if self._has_failed:
                log.info("The warehouse answers again")
            self._has_failed, self._unanswered_since = False, math.inf
