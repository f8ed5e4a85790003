"""Decides which rows are records and which columns are read, and asks where that is open."""

import re

import numpy as np

from domain.arrays import Ints
from domain.errors import InvalidInput
from edmd_flight.formats.records.declaration import Column, RecordTable
from edmd_flight.formats.records.headers import IGNORE, Header, Heading, key_of
from edmd_flight.formats.spreadsheet.account import Account
from edmd_flight.formats.spreadsheet.sheet import Kind, Sheet, matches

_LISTED = 12
# What an ERP system keeps beside the records: its own bookkeeping, the customer, and history.
_ASIDE = re.compile(
    "aender|angelegt|anlage(?:datum|am)|erstell|erfass|export(?:datum|iert)|created|updated|"
    "modified|geburt|^eich|geeicht|abschluss|unterschrift|^rechnung|^stand(?:vom|datum)?$|"
    "standort|bemerkung|kommentar|notiz|vorjahr|vorher|naechste[rs]?ab|"
    "letzte[rs]?(?:zaehler|stand|ables|abrech)|(?:^|stand|datum|[hn]t)alt(?:er?|kwh|m3)?(?:$|zaehl)"
)
_REMARK = r".*\pL.*[ :].*|.* \pL.*|[-=_*]+"


def record_rows(header: Header, table: RecordTable, account: Account) -> Ints:
    """Leave out empty rows, repeats of the header, and totals or remarks, which are noted."""
    sheet = header.sheet
    rows = np.arange(header.first_record_row, sheet.kinds.shape[1])
    rows = rows[(sheet.kinds[:, rows] != Kind.BLANK).any(axis=0)]
    if header.row >= 0:
        read = [heading.index for heading in header.headings if heading.column]
        cells = sheet.places[read]
        rows = rows[(cells[:, rows] != cells[:, [header.row]]).any(axis=0) | (not read)]
    kinds = sheet.kinds[:, rows]
    filled = kinds != Kind.BLANK
    firsts = (filled.argmax(axis=0), rows)
    is_lone_remark = (filled.sum(axis=0) == 1) & matches(sheet.texts, _REMARK)[sheet.places[firsts]]
    is_total = (sheet.kinds[firsts] == Kind.TOTAL) & ~(kinds >= Kind.DATE).any(axis=0)
    # A customer called Max or Gesamtschule stands beside an id, which a total lacks.
    for heading in header.headings:
        if heading.column and heading.column.name in table.required[0]:
            is_total &= np.isin(kinds[heading.index], (Kind.BLANK, Kind.TOTAL))
    for row in rows[is_lone_remark | is_total][:_LISTED].tolist():
        text = next(iter(sheet.row(row).values()))
        account.note(f"{sheet.place(row)} is a total or a remark, and was not read: {text[:60]!r}")
    return np.asarray(rows[~(is_lone_remark | is_total)])


def choose_columns(
    header: Header, rows: Ints, table: RecordTable, account: Account
) -> dict[str, list[Heading]]:
    """The headings that are read, by the name of their column."""
    chosen = {}
    for column in table.columns:
        if found := [heading for heading in header.headings if heading.column is column]:
            chosen[column.name] = found if column.repeats else _one_of(found, header, rows, account)
    unknown = [
        heading
        for heading in header.headings
        if heading.column is None
        and not heading.is_renamed
        and (header.sheet.kinds[heading.index, rows] != Kind.BLANK).any()
    ]
    _check_required(table, chosen, unknown, account)
    for heading in unknown:
        for column in table.columns:
            is_wanted = column.repeats or column.name not in chosen
            if is_wanted and _is_similar(header.sheet, rows, heading, column):
                account.ask(
                    f"{heading.option(column.name)} or {heading.option(IGNORE)}",
                    f"column {heading} is not understood, and may be {column.name}",
                )
                break
    return chosen


def _one_of(found: list[Heading], header: Header, rows: Ints, account: Account) -> list[Heading]:
    """Choose by rank, and among equals a filled column. Ask if another may be the one meant."""
    sheet = header.sheet
    filled = [each for each in found if (sheet.kinds[each.index, rows] != Kind.BLANK).any()]
    best = min(found, key=lambda heading: (heading.rank, heading not in filled))
    for other in filled:
        differs = (sheet.places[best.index, rows] != sheet.places[other.index, rows]).any()
        is_rival = other.rank == best.rank or not (best in filled or best.is_renamed)
        if is_rival and differs and best.column:
            account.ask(
                f"{best.option(IGNORE)} or {other.option(IGNORE)}",
                f"columns {best} and {other} both mean {best.column.name}",
            )
    return [best]


def _check_required(
    table: RecordTable, chosen: dict[str, list[Heading]], unknown: list[Heading], account: Account
) -> None:
    given = chosen.keys() | ({"malo_id"} if account.options.malo else set())
    missing = [group for group in table.required if not given & set(group)]
    if not missing:
        return
    options = [f"--header 'COLUMN={group[0]}'" for group in missing]
    if any("malo_id" in group for group in missing):
        options[0] += " (or --malo ID for every row)"
    listed = ", ".join(map(str, unknown[:_LISTED])) + (", …" if len(unknown) > _LISTED else "")
    raise InvalidInput(
        f"no header is understood as {', nor as '.join(' or '.join(each) for each in missing)}, "
        f"which {table.name} needs: give {' and '.join(options)}, where COLUMN is a header or a "
        "letter, or add what the file lacks" + (f". Not understood: {listed}" if listed else "")
    )


def _is_similar(sheet: Sheet, rows: Ints, heading: Heading, column: Column) -> bool:
    key = key_of(heading.written)
    filled = rows[sheet.kinds[heading.index, rows] != Kind.BLANK]
    cells = sheet.cells([heading.index], filled).lowered
    if column.telling_cell and matches(cells, f".*(?:{column.telling_cell}).*").any():
        return True
    if _ASIDE.search(key):
        return False
    if column.similar_header and re.search(column.similar_header, key):
        return True
    return column.similar_cells is not None and bool(matches(cells, column.similar_cells).all())
