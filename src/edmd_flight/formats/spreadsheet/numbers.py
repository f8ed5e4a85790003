"""Reads cells as exact numbers, once the file has shown which mark is the decimal one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from domain.arrays import Floats, Ints, Mask, mask_of
from edmd_flight.formats.spreadsheet import spellings
from edmd_flight.formats.spreadsheet.account import Account
from edmd_flight.formats.spreadsheet.sheet import Cells, Kind, matches, parts_of
from edmd_flight.formats.spreadsheet.tables import Column, Role, Table
from edmd_flight.formats.spreadsheet.words import UNITS

Mark = Literal["comma", "point"]

_MARKS: dict[Mark, str] = {"comma": ",", "point": "."}
_USUAL_MARKS: dict[str, Mark] = {";": "comma", ",": "point"}
"""By the separator of the cells."""
_GRAMMARS: dict[Mark, str] = {
    "comma": r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d*)?",
    "point": r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+)(?:\.\d*)?",
}


@dataclass(frozen=True)
class Numbers:
    texts: pa.Array
    """For each row: a number with a decimal point, or null."""
    unit: str | None
    """The unit that stands in the cells."""


class NumberReader:
    """Columns of one table help each other: one `0,5` tells what every `1,234` means."""

    def __init__(self, table: Table, account: Account) -> None:
        self._table, self._account = table, account
        columns = [*table.having(Role.VALUE), *table.having(Role.SUBSTITUTE), *table.day_columns]
        self._columns = {column.index: _Written(table, column) for column in columns}
        self._shown = {mark for each in self._columns.values() for mark in each.marks_shown()}

    def read(self, column: Column) -> Numbers:
        table, written = self._table, self._columns[column.index]
        mark = self._account.options.decimal or self._mark(written)
        rows = table.rows
        kinds = table.sheet.kinds[column.index, rows]
        places, stored = written.cells.places, written.stored
        fits = (kinds == Kind.NUMBER) & (written.fits[mark][places] | stored)
        for row in rows[~fits & (kinds != Kind.BLANK)][:1]:
            is_number = table.sheet.kinds[column.index, row] == Kind.NUMBER
            why = f"the other numbers have a decimal {mark}" if is_number else "it is no number"
            table.sheet.refuse(row, column.index, f"{why}; a value that is missing is left blank")
        self._refuse_swallowed_marks(written, column)
        texts = written.with_point(mark).take(places)
        if stored.any():
            texts = pc.if_else(stored, written.cells.texts.take(places), texts)
        return Numbers(pc.if_else(fits, texts, None), self._unit(written, column))

    def peek(self, column: Column) -> Floats:
        """Roughly the column's numbers. It refuses nothing, as the column may not be wanted."""
        written = self._columns[column.index]
        mark = next(iter(written.marks_shown()), "point" if written.stored.any() else "comma")
        texts = written.with_point(mark)
        is_number = matches(texts, r"[+-]?\d+\.?\d*")
        floats = pc.if_else(is_number, texts, None).cast(pa.float64())
        return np.asarray(floats.take(written.cells.places).drop_null())

    def _mark(self, written: "_Written") -> Mark:
        if own := written.marks_shown():
            return own[0]
        shown = _USUAL_MARKS.get(self._table.sheet.separator)
        if len(self._shown) == 1:
            shown = next(iter(self._shown))
        doubtful = written.doubtful()
        if not doubtful.any():
            return "point"
        digits = written.parts["digits"]
        example = str(digits.filter(doubtful)[0])
        is_decimal = shown is not None and _MARKS[shown] in example
        # 987 beside 1,234 suggests thousands, whatever else the table shows.
        has_hundreds = matches(digits, r"\d{3}").any()
        if (is_decimal and has_hundreds) or (not is_decimal and len(self._shown) != 1):
            self._account.ask(
                "--decimal comma or --decimal point",
                f"{example!r} in column {written.column} can have decimals or thousands",
            )
        return shown or "point"

    def _refuse_swallowed_marks(self, written: "_Written", column: Column) -> None:
        """Excel with the other decimal mark leaves 0.219 as text, and makes 1549 of 1.549."""
        as_text = ~written.stored & matches(written.cells.texts, r"0[.,]\d+")[written.cells.places]
        stored = written.cells.places[written.stored]
        if as_text.any() and matches(written.cells.texts, r"\d+")[stored].all():
            large = written.stored & matches(written.cells.texts, r"\d{4,}")[written.cells.places]
            for row in self._table.rows[large][:1]:
                why = (
                    "Excel has dropped its decimal mark, as other cells are text; use the original"
                )
                self._table.sheet.refuse(row, column.index, why)

    def _unit(self, written: "_Written", column: Column) -> str | None:
        units = [unit for unit in written.parts["unit"].unique().to_pylist() if unit]
        for unit in units:
            if unit != units[0] or unit not in UNITS:
                other = mask_of(pc.equal(written.parts["unit"], unit))[written.cells.places]
                row = self._table.rows[other.argmax()]
                self._table.sheet.refuse(row, column.index, "a column has one unit, such as kWh")
        return UNITS[units[0]] if units else None


class _Written:
    """A column's cells, taken apart."""

    def __init__(self, table: Table, column: Column) -> None:
        self.column = column
        self.cells: Cells = table.cells(column)
        self.parts = parts_of(self.cells.lowered, spellings.NUMBER)
        self.fits = {mark: matches(self.parts["digits"], rule) for mark, rule in _GRAMMARS.items()}
        stored = table.sheet.stored_numbers
        self.stored: Mask = (
            np.zeros(len(table.rows), np.bool_)
            if stored is None
            else stored[column.index, table.rows]
        )
        self._uses: Ints = np.bincount(
            self.cells.places[~self.stored], minlength=len(self.cells.texts)
        )

    def marks_shown(self) -> list[Mark]:
        """The marks that some cell needs, the more frequent first."""
        comma, point = self.fits["comma"], self.fits["point"]
        counts: dict[Mark, int] = {
            "comma": int(self._uses[comma & ~point].sum()),
            "point": int(self._uses[point & ~comma].sum()),
        }
        return sorted((mark for mark in counts if counts[mark]), key=lambda mark: -counts[mark])

    def doubtful(self) -> Mask:
        return (self._uses > 0) & matches(self.parts["digits"], r"\d+[.,]\d{3}")

    def with_point(self, mark: Mark) -> pa.Array:
        parts = self.parts
        digits = pc.replace_substring_regex(parts["digits"], f"[^0-9{_MARKS[mark]}]", "")
        digits = pc.replace_substring(digits, ",", ".")
        sign = pc.if_else(pc.equal(parts["minus"], ""), parts["sign"], "-")
        return pc.binary_join_element_wise(sign, digits, parts["exponent"], "")
