"""Spells out the dates and times that stand as plain numbers under a header that says so.

A cell that has lost its format shows Excel's serial number. Other systems write 20250131, 23.45 or
Unix time. A column is spelt out only if all of its numbers fit one of these.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edmd_flight.formats.spreadsheet import words
from edmd_flight.formats.spreadsheet.account import Account
from edmd_flight.formats.spreadsheet.sheet import Kind, Sheet, letter_of, matches

_HEADER_ROWS = 50
_MAX_HEADERS = 1_000
_DAY_MINUTES = 24 * 60
_EXCEL_EPOCH = np.datetime64("1899-12-30", "m")
_SERIAL_DAYS = (29_222, 73_050)
"""1980 to 2099."""
_SLACK_MINUTES = 1.5 / 60
_DAY = r"((?:19|20)\d\d)([01]\d)([0-3]\d)"
_RESPELLINGS = {
    _DAY: r"\1-\2-\3",
    rf"{_DAY} ?([0-2]\d)([0-5]\d)(?:00)?": r"\1-\2-\3 \4:\5",
    r"([0-2]?\d)\.(00|15|30|45)": r"\1:\2",
    r"([0-2]\d)(00|15|30|45)": r"\1:\2",
}
_UNIX_DIGITS = {r"[1-3]\d{9}": "s", r"[1-3]\d{9}000": "ms"}


def with_times_spelt_out(sheet: Sheet, account: Account) -> Sheet:
    for column, header_row in _headed_columns(sheet).items():
        rows = np.flatnonzero(sheet.kinds[column] == Kind.NUMBER)
        rows = rows[rows > header_row]
        cells = sheet.cells([column], rows)
        if (texts := _spelt_out(cells.texts)) is not None:
            account.note(
                f"column {letter_of(column)} holds times as numbers: {cells.texts[0]} is {texts[0]}"
            )
            places = sheet.places.copy()
            places[column, rows] = len(sheet.texts) + cells.places
            sheet = replace(sheet, texts=pa.concat_arrays([sheet.texts, texts]), places=places)
    return sheet


def _headed_columns(sheet: Sheet) -> dict[int, int]:
    """The row of each header that names nothing but a time, and has a number below it."""
    kinds = sheet.kinds[:, : _HEADER_ROWS + 1]
    headed = np.argwhere((kinds[:, :-1] == Kind.TEXT) & (kinds[:, 1:] == Kind.NUMBER))
    return {
        column: row
        for column, row in headed[:_MAX_HEADERS].tolist()
        if words.says(words.ONLY_TIME, sheet.text(row, column))
        and (sheet.kinds[column] == Kind.NUMBER).sum() > (sheet.kinds[column] >= Kind.CLOCK).sum()
    }


def _spelt_out(texts: pa.Array) -> pa.Array | None:
    for pattern, spelling in _RESPELLINGS.items():
        if matches(texts, pattern).all():
            return pc.replace_substring_regex(texts, f"^{pattern}$", spelling)
    for pattern, unit in _UNIX_DIGITS.items():
        if matches(texts, pattern).all():
            instants = texts.cast(pa.int64()).cast(pa.timestamp(unit)).cast(pa.timestamp("s"))
            return pc.strftime(instants, "%Y-%m-%d %H:%M:%SZ")
    return _of_serials(texts) if matches(texts, r"\d{1,5}(?:[.,]\d+)?").all() else None


def _of_serials(texts: pa.Array) -> pa.Array | None:
    """Excel counts days, and a time is a day's fraction. One that was rounded is not read."""
    days = np.asarray(pc.replace_substring(texts, ",", ".").cast(pa.float64()))
    minutes = np.rint(days * _DAY_MINUTES).astype(np.int64)
    if np.abs(days * _DAY_MINUTES - minutes).max() > _SLACK_MINUTES:
        return None
    has_clock = (minutes % _DAY_MINUTES).any()
    if has_clock and days.max() <= 1:
        clocks = [f"{each // 60:02}:{each % 60:02}" for each in range(_DAY_MINUTES + 1)]
        return pa.array(clocks).take(minutes)
    if days.min() < _SERIAL_DAYS[0] or days.max() > _SERIAL_DAYS[1]:
        return None
    moments = pa.array((_EXCEL_EPOCH + minutes).astype("datetime64[s]"))
    return pc.strftime(moments, "%Y-%m-%d %H:%M" if has_clock else "%Y-%m-%d")
