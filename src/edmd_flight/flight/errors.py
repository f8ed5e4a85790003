"""How failures cross the Flight port: a reason and a message, and never a traceback."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow import flight

from domain.errors import EdmdError, InvalidInput, PermissionDenied, Unauthenticated, Unavailable

log = logging.getLogger(__name__)

MAX_MESSAGE_CHARACTERS = 900
"""A status travels in gRPC metadata, several times over, and clients refuse more than 8 KiB."""


class InvalidArgument(pa.ArrowInvalid):  # type: ignore[misc]
    """Reaches the client as INVALID_ARGUMENT, for which pyarrow has no Flight error.

    pyarrow appends the formatted traceback of any other exception to its status, and only the
    type's name if formatting fails. Formatting asks for `__cause__`, so that is made to fail.
    """

    @property
    def __cause__(self) -> None:
        raise AttributeError("this error is sent without its traceback")


@contextmanager
def as_flight_errors() -> Iterator[None]:
    try:
        yield
    except EdmdError as error:
        raise _translated(error) from None
    except flight.FlightError:
        raise
    except Exception:
        log.exception("A Flight request failed")
        raise _translated(EdmdError("the server failed; its log has the cause")) from None


def _translated(error: EdmdError) -> BaseException:
    message = str(error)[:MAX_MESSAGE_CHARACTERS]
    if isinstance(error, InvalidInput):
        return InvalidArgument(f"{error.reason}: {message}")
    details: dict[str, object] = {"reason": error.reason, "message": message}
    kind = flight.FlightInternalError
    if isinstance(error, Unauthenticated):
        kind = flight.FlightUnauthenticatedError
    elif isinstance(error, PermissionDenied):
        kind = flight.FlightUnauthorizedError
    elif isinstance(error, Unavailable):
        kind = flight.FlightUnavailableError
        details["retry_after_secs"] = error.retry_after_secs
    translated: BaseException = kind(f"{error.reason}: {message}", json.dumps(details).encode())
    return translated
