"""Reads the sheets of an Excel workbook as cells."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

from domain.arrays import Mask
from domain.errors import InvalidInput, LimitExceeded
from edmd_flight.formats.spreadsheet.options import SpreadsheetLimits
from edmd_flight.formats.spreadsheet.sheet import Sheet, check_size

MAX_SHEETS = 1000
# Each cell of a workbook becomes a Python object, and costs ten times what it does in a CSV file.
_CELL_COST = 10
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]{1,4})(\d{1,10})["'][^<>]*(?<!/)>""")
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError)


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLE))


def read_workbook(data: bytes, only: str | None, limits: SpreadsheetLimits) -> list[Sheet]:
    """The visible sheets that hold anything, or the one that is named."""
    with _reporting_damage():
        if data.startswith(_ZIP):
            _check_archive(data, limits)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        grids = {
            name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in _chosen(workbook, only)
        }
    return [_sheet(name, rows) for name, rows in grids.items() if rows and rows[0]]


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise InvalidInput("the workbook has a password; save it without one") from None
    except BaseException as error:
        # zipfile raises RuntimeError for what it cannot unpack, and a Rust panic has no class
        # that could be imported.
        if isinstance(error, (*_DAMAGE, RuntimeError)) or type(error).__name__ == "PanicException":
            raise InvalidInput(f"the workbook is damaged: {str(error)[:200]!r}") from None
        raise


def _check_archive(data: bytes, limits: SpreadsheetLimits) -> None:
    """The library unpacks without a bound, and allocates the whole rectangle around the cells."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InvalidInput("the file is not an .xlsx workbook; save it as .xlsx or .csv")
        if sum(member.file_size for member in archive.infolist()) > limits.max_bytes:
            raise LimitExceeded(
                f"the workbook unpacks to more than {limits.max_bytes:,} bytes (max_file_mib)"
            )
        cell_count = 0
        for member in archive.infolist():
            with archive.open(member) as file:
                # Reading stops at the stated size, and then a false one fails the checksum.
                row_count, column_count = _extent(file.read(member.file_size + 1))
            cell_count += row_count * column_count
            if cell_count * _CELL_COST > limits.max_cells:
                raise LimitExceeded(
                    f"the workbook's sheets span more than {limits.max_cells // _CELL_COST:,} "
                    "cells; delete any that lie far from the table, or save it as CSV"
                )
            check_size(row_count, column_count, limits)


def _extent(xml: bytes) -> tuple[int, int]:
    cells = _FILLED_CELL.findall(xml)
    if not cells:
        return 0, 0
    letters, rows = zip(*cells, strict=True)
    column_count = 0
    for letter in max(set(letters), key=lambda name: (len(name), name)):
        column_count = 26 * column_count + letter - ord("A") + 1
    return max(map(int, set(rows))), column_count


def _chosen(workbook: CalamineWorkbook, only: str | None) -> list[str]:
    sheets = workbook.sheets_metadata
    if len(sheets) > MAX_SHEETS:
        raise LimitExceeded(f"a workbook has at most {MAX_SHEETS:,} sheets")
    if only is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    named = [sheet.name for sheet in sheets if sheet.name.strip().lower() == only.lower()]
    if not named:
        present = ", ".join(repr(sheet.name) for sheet in sheets[:20])
        raise InvalidInput(f"--sheet {only!r} is not in the workbook, which has {present}")
    return named


def _sheet(name: str, rows: Sequence[Sequence[object]]) -> Sheet:
    columns = [_column(cells) for cells in zip(*rows, strict=True)]
    return replace(
        Sheet.of([texts for texts, _ in columns]),
        name=name,
        stored_numbers=np.array([stored for _, stored in columns]),
    )


def _column(cells: Sequence[object]) -> tuple[pa.Array, Mask]:
    """The cells as text, and which of them are stored as numbers."""
    texts = pa.array(list(map(str, cells)), pa.string())
    stored = np.fromiter(map({int, float}.__contains__, map(type, cells)), np.bool_, len(cells))
    texts = pc.if_else(stored, pc.replace_substring_regex(texts, r"\.0$", ""), texts)
    # A time of 24:00 arrives as a duration, or as Excel's first day.
    return pc.replace_substring_regex(texts, "^(1 day, 0:00:00|1900-01-01)$", "24:00"), stored
