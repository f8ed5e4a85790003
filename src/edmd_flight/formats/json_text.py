"""JSON whose numbers keep every digit."""

import json
from decimal import Decimal
from typing import Any

import pydantic_core

from domain.errors import InvalidInput

MAX_DIGITS = 400
"""Room for any float. Making an integer of `1e999999999` would take hours."""


def read_json(text: bytes) -> Any:
    """A number with a fraction is a `Decimal`."""
    try:
        # Unlike Python's parser, this one refuses deep nesting, NaN and half a surrogate pair.
        pydantic_core.from_json(text, allow_inf_nan=False)
        return json.loads(text, parse_float=_decimal)
    except (ValueError, ArithmeticError) as error:
        raise InvalidInput(f"Invalid JSON: {error}") from None


def _decimal(text: str) -> Decimal:
    if len(text) > MAX_DIGITS or abs((number := Decimal(text)).adjusted()) > MAX_DIGITS:
        raise ValueError(f"a number has at most {MAX_DIGITS} digits")
    return number
