"""Reads an Arrow table of raw readings as its sender stated them, or refuses it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Ints, Mask, ints_of, mask_of
from domain.arrow_input import check_table
from domain.calendar import EARLIEST_US, LATEST_US, TICKS_PER_SECOND
from domain.columns import INSTANT_TYPES, NUMBER_TYPES, TEXT_TYPES
from domain.errors import InvalidInput
from domain.gauges.vocabulary import (
    UNSTATED,
    Flow,
    Format,
    GaugeType,
    Lifecycle,
    ReadingSource,
    Tariff,
    parse_gauge_unit,
)
from domain.quantities import read_quantities

OPEN = -1
"""The code of a word that is left to the gauge's settings."""
NO_TIME = EARLIEST_US - 1

_REQUIRED = {
    "gauge_id": TEXT_TYPES,
    "read_at": INSTANT_TYPES,
    "value": NUMBER_TYPES,
    "source": TEXT_TYPES,
}
_WORDS = ["type", "direction", "tariff", "format", "unit", "lifecycle_state", "meter_number"]
_ACCEPTED = _REQUIRED | dict.fromkeys(_WORDS, TEXT_TYPES) | {"period_from": INSTANT_TYPES}
# An export carries these. They describe the rows that it came from, not the new ones.
_PROVENANCE = {"id", "malo_id", "import_id", "created_at", "created_by", "updated_at", "updated_by"}


@dataclass(frozen=True)
class Stated:
    """One entry for each row in every array but the first."""

    gauge_ids: pa.Array
    """Distinct, in lower case."""
    gauges: Ints
    """The place of each row's gauge among them."""
    read_us: Ints
    values: Ints
    sources: Ints
    directions: Ints
    tariffs: Ints
    lifecycles: Ints
    types: Ints
    formats: Ints
    units: Ints
    period_from_us: Ints
    meter_numbers: pa.Array

    def __len__(self) -> int:
        return len(self.read_us)


def check_columns(schema: pa.Schema) -> None:
    _positions(schema)


def read_stated(table: pa.Table) -> Stated:
    reader = _Reader(_accepted(table))
    spellings = reader.text("gauge_id")
    ids = pc.utf8_lower(pc.utf8_trim_whitespace(spellings.dictionary)).dictionary_encode()
    quantities = read_quantities(reader.plain("value"))
    reader.refuse("value", ~quantities.usable, "it must be a number below a trillion")
    stated = Stated(
        gauge_ids=ids.dictionary,
        gauges=ints_of(ids.indices)[ints_of(spellings.indices)],
        read_us=reader.instants_us("read_at"),
        values=quantities.millionths,
        sources=reader.words("source", _by_name(ReadingSource), OPEN),
        directions=reader.words("direction", _by_name(Flow), UNSTATED),
        tariffs=reader.words("tariff", _by_name(Tariff), UNSTATED),
        lifecycles=reader.words("lifecycle_state", _by_name(Lifecycle), Lifecycle.READING),
        types=reader.words("type", _by_name(GaugeType), OPEN),
        formats=reader.words("format", _by_name(Format), OPEN),
        units=reader.words("unit", parse_gauge_unit, OPEN),
        period_from_us=reader.instants_us("period_from"),
        meter_numbers=reader.meter_numbers(),
    )
    reader.refuse("read_at", stated.read_us == NO_TIME, "a time is required")
    reader.refuse("source", stated.sources == OPEN, "a source is required")
    return stated


def _positions(schema: pa.Schema) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, field in enumerate(schema):
        name = field.name.strip().lower()
        if name in positions:
            raise InvalidInput(f"column {name} appears twice")
        if name in _ACCEPTED:
            accepts, wanted = _ACCEPTED[name]
            kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            if kind != pa.null() and not accepts(kind):
                raise InvalidInput(f"column {name} must be {wanted}, not {str(kind)[:100]}")
            positions[name] = position
        elif name not in _PROVENANCE:
            raise InvalidInput(f"column {name[:60]!r} is none of {', '.join(_ACCEPTED)}")
    for name in _REQUIRED:
        if name not in positions:
            raise InvalidInput(f"column {name} is missing")
    return positions


def _accepted(table: pa.Table) -> pa.Table:
    positions = _positions(table.schema)
    table = table.select(list(positions.values())).rename_columns(list(positions))
    check_table(table)
    return table


def _by_name(vocabulary: type[IntEnum]) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if text.upper() not in vocabulary.__members__:
            raise InvalidInput(f"it must be one of {', '.join(vocabulary.__members__)}")
        return vocabulary[text.upper()]

    return parse


@dataclass(frozen=True)
class _Reader:
    table: pa.Table

    def plain(self, name: str) -> pa.Array:
        column = self.table[name]
        if pa.types.is_dictionary(column.type):
            kind = column.type.value_type
            if kind == pa.string_view():
                kind = pa.large_string()
                column = column.cast(pa.dictionary(column.type.index_type, kind))
            column = column.cast(kind)
        if column.type in (pa.null(), pa.string_view()):
            column = column.cast(pa.large_string())
        return column.combine_chunks()

    def text(self, name: str) -> pa.DictionaryArray:
        encoded = self.plain(name).fill_null("").dictionary_encode()
        return pa.DictionaryArray.from_arrays(encoded.indices, encoded.dictionary.cast(pa.string()))

    def words(self, name: str, parse: Callable[[str], int], default: int) -> Ints:
        if self._is_absent(name):
            return np.full(len(self.table), int(default))
        encoded = self.text(name)
        named, codes = ints_of(encoded.indices), list[int]()
        for spelling in encoded.dictionary:
            try:
                word = spelling.as_py().strip()
                codes.append(parse(word) if word else default)
            except InvalidInput as error:
                self._refuse_row(name, int(np.argmax(named == len(codes))), str(error))
        return np.array(codes, np.int64)[named]

    def instants_us(self, name: str) -> Ints:
        if self._is_absent(name):
            return np.full(len(self.table), NO_TIME)
        column = self.plain(name)
        given, per_second = mask_of(column.is_valid()), TICKS_PER_SECOND[column.type.unit]
        ticks = ints_of(column.cast(pa.int64()).fill_null(0))
        earliest, latest = (bound // 10**6 * per_second for bound in (EARLIEST_US, LATEST_US))
        outside = (ticks <= earliest) | (ticks >= latest)
        self.refuse(name, given & outside, "times lie between 1980 and 2100")
        if per_second <= 10**6:
            return np.where(given, ticks * (10**6 // per_second), NO_TIME)
        self.refuse(name, ticks % 1000 != 0, "times are whole microseconds")
        return np.where(given, ticks // 1000, NO_TIME)

    def meter_numbers(self) -> pa.Array:
        if self._is_absent("meter_number"):
            return pa.nulls(len(self.table), pa.string())
        numbers = pc.utf8_upper(
            pc.utf8_trim_whitespace(self.text("meter_number").cast(pa.string()))
        )
        fitting = mask_of(pc.match_substring_regex(numbers, "^[ -~]{0,40}$"))
        self.refuse("meter_number", ~fitting, "it has at most 40 printable ASCII characters")
        return pc.if_else(pc.equal(numbers, ""), None, numbers)

    def refuse(self, name: str, rows: Mask, why: str) -> None:
        if rows.any():
            self._refuse_row(name, int(rows.argmax()), why)

    def _refuse_row(self, name: str, row: int, why: str) -> NoReturn:
        raise InvalidInput(f"column {name}, row {row}: {why}") from None

    def _is_absent(self, name: str) -> bool:
        return name not in self.table.column_names or self.table[name].null_count == len(self.table)
