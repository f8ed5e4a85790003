"""Reads spreadsheets into plain values, and makes workbooks to read."""

import io
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import openpyxl
import pytest

from domain.errors import InvalidInput
from edmd_flight.formats.spreadsheet.options import SpreadsheetOptions
from edmd_flight.formats.spreadsheet.reader import read_spreadsheet

MALO, OTHER_MALO = "41373559241", "51238696781"
QUARTER = timedelta(minutes=15)


def read(content, **options):
    data = content.encode() if isinstance(content, str) else content
    return read_spreadsheet(data, SpreadsheetOptions(**{"malo": MALO} | options))


def refusal(content, **options):
    with pytest.raises(InvalidInput) as caught:
        read(content, **options)
    return str(caught.value)


def rows_of(spreadsheet, *names):
    return list(zip(*(spreadsheet.readings[name].to_pylist() for name in names), strict=True))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def series_of(start, values, step=QUARTER):
    """Intervals that follow each other from a time in UTC. A value of `-` is a gap."""
    return [
        (utc(start) + at * step, utc(start) + (at + 1) * step, Decimal(value))
        for at, value in enumerate(values.split())
        if value != "-"
    ]


def intervals(content, **options):
    return rows_of(read(content, **options), "dtm_from", "dtm_to", "value")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()
