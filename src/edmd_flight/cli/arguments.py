"""Kinds of argument that several commands take."""

import argparse
from contextlib import suppress
from datetime import date, datetime, time

from domain.calendar import BERLIN


def instant(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time(), BERLIN)
    try:
        parsed = datetime.fromisoformat(text.upper())
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a date (2025-10-26) nor a time (2025-10-26T02:00:00+01:00)"
        ) from None
    if parsed.tzinfo is None:
        raise argparse.ArgumentTypeError(f"{text!r} has no time zone: add Z, +01:00 or +02:00")
    return parsed
