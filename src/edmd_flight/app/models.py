"""What the request and result models of all use cases share."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
)
from pydantic_core import ErrorDetails

from domain.calendar import from_us, to_us
from domain.errors import InvalidInput
from domain.vocabulary import SeriesKind

MAX_REPORTED_ERRORS = 5


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)

    @classmethod
    def from_json(cls, text: bytes | str) -> Self:
        try:
            return cls.model_validate_json(text, strict=True)
        except ValidationError as error:
            raise invalid_input(error) from None

    @classmethod
    def from_texts(cls, texts: Mapping[str, str | None]) -> Self:
        """For headers and the like, where numbers and times are text too. None is left out."""
        given = {key: text for key, text in texts.items() if text is not None}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise invalid_input(error) from None


class TableName(StrEnum):
    METER_READS = "meter_reads"
    ESA_TYP2_READS = "esa_typ2_reads"

    @property
    def kind(self) -> SeriesKind:
        return SeriesKind.BILLING if self is TableName.METER_READS else SeriesKind.TYP2


def _storable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must hold only printable characters")
    return text


def _parsed(instant: object) -> object:
    """pydantic alone would take `"20260701"` for a number of seconds, and so for a day in 1970."""
    if not isinstance(instant, str):
        return instant
    with suppress(ValueError):
        if (parsed := datetime.fromisoformat(instant.upper())).tzinfo:
            return parsed
    raise ValueError(
        f"{instant[:60]!r} is not an RFC 3339 time with a zone, such as 2026-07-01T00:00:00+02:00"
    )


def _representable(instant: datetime) -> datetime:
    if not 1 < instant.year < 9999 and instant.utcoffset():
        raise ValueError("lies outside the calendar")
    return instant


Instant = Annotated[AwareDatetime, BeforeValidator(_parsed), AfterValidator(_representable)]
Label = Annotated[str, StringConstraints(min_length=1, max_length=256), AfterValidator(_storable)]


def optional_us(instant: datetime | None) -> int | None:
    return None if instant is None else to_us(instant)


def optional_instant(instant_us: int | None) -> datetime | None:
    return None if instant_us is None else from_us(instant_us)


def invalid_input(error: ValidationError) -> InvalidInput:
    return InvalidInput(describe_problems(error.errors()))


def describe_problems(problems: Sequence[ErrorDetails]) -> str:
    return "; ".join(map(_describe, problems[:MAX_REPORTED_ERRORS]))


def _describe(problem: ErrorDetails) -> str:
    key = ".".join(map(str, problem["loc"]))[:80]
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key!r}"
    text = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in ("enum", "literal_error"):
        text += f", not {str(problem['input'])[:60]!r}"
    return f"{key}: {text}" if key else text
