"""Holds a table's values against the total that its header or its last row states."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from edmd_flight.formats.spreadsheet import words
from edmd_flight.formats.spreadsheet.account import Account
from edmd_flight.formats.spreadsheet.sheet import Kind
from edmd_flight.formats.spreadsheet.tables import Column, Table

_IN_HEADER = re.compile(r"[(\[](\d[\d.,' ]*?) ?[kmg]?wh[)\]]", re.IGNORECASE)
_FIGURE = re.compile(r"(-?\d[\d.,' ]*?) ?(?:[kmg]?wh|m3)?", re.IGNORECASE)
# Each value was rounded on its own, and the total perhaps before that.
_TOLERANCE = 0.001


def check_total(table: Table, column: Column, texts: pa.Array, account: Account) -> None:
    """A total that differs is the only sign of rows that were filtered out or cut off."""
    stated = _IN_HEADER.findall(column.label) or _totals_below(table, column)
    if len(stated) != 1:
        return
    # Floats are close enough for a doubt, and this sum is never shown.
    total = pc.sum(texts.cast(pa.float64()), min_count=0).as_py()
    # Under mean powers, the total may be their energy.
    sums = (total, total / 4) if table.facts(column).unit in ("W", "kW", "MW") else (total,)
    meanings = _meanings(stated[0])
    if meanings and not any(
        abs(each - figure) <= _TOLERANCE * abs(each) + last_digit / 2
        for each in sums
        for figure, last_digit in meanings
    ):
        account.note(
            f"the file states a total of {stated[0]} for column {column}, and its values add up "
            "to another: rows may be missing"
        )


def _totals_below(table: Table, column: Column) -> list[str]:
    """Empty if there are subtotals too."""
    sheet = table.sheet
    rows = [
        row
        for row in table.block.strays
        if sheet.kinds[column.index, row] == Kind.NUMBER
        and any(words.says(words.TOTAL_ROW, text) for text in sheet.row(row).values())
    ]
    if len(rows) != 1 or rows[0] < table.rows[-1]:
        return []
    found = _FIGURE.fullmatch(sheet.text(rows[0], column.index))
    return [found[1]] if found else []


def _meanings(figure: str) -> list[tuple[float, float]]:
    """Its value and that of its last digit, under either decimal mark."""
    meanings = []
    for mark, other in (",.", ".,"):
        whole, _, fraction = re.sub(f"[{other}' ]", "", figure).partition(mark)
        if mark not in fraction and other not in figure.partition(mark)[2]:
            meanings.append((float(f"{whole}.{fraction}"), 10.0 ** -len(fraction)))
    return meanings
