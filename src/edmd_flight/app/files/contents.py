"""Turns a file's bytes into what is to be stored, before any transaction begins."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from domain.arrays import bounds_of, changes, ints_of
from domain.dropped_rows import NO_ROW
from domain.errors import InvalidInput, LimitExceeded
from domain.gauges.shape import without_shape
from domain.intake import Readings, take_in
from domain.parts import in_parts
from domain.pids import check_pid
from domain.vocabulary import SeriesKind, Source, Sparte
from edmd_flight.app.files.reports import FileReport
from edmd_flight.app.ingest import intake_rules
from edmd_flight.app.models import TableName
from edmd_flight.app.settlement.master_data import ROW_BYTES
from edmd_flight.app.use_case import Context
from edmd_flight.app.writing.delivery import Delivery, Part
from edmd_flight.formats.mscons.account import account_of
from edmd_flight.formats.mscons.messages import Message
from edmd_flight.formats.mscons.reader import Interchange, read_mscons
from edmd_flight.formats.mscons.syntax import is_edifact
from edmd_flight.formats.packed import ARROW_STARTS, File
from edmd_flight.formats.records.declaration import RecordTable
from edmd_flight.formats.records.reader import Records, read_records
from edmd_flight.formats.records.tables import RECORD_TABLES
from edmd_flight.formats.spreadsheet.options import SpreadsheetLimits, SpreadsheetOptions
from edmd_flight.formats.spreadsheet.reader import read_spreadsheet
from edmd_flight.formats.spreadsheet.workbook import is_workbook

MAX_CANCELLATIONS = 10_000


@dataclass(frozen=True)
class Contents:
    report: FileReport
    """As far as it tells how the file was read."""
    deliveries: dict[TableName, Delivery]
    states: pa.Table | None = None
    """As the MSCONS reader gives them, with `sender_mp_id` and `document_number`."""
    cancellations: Sequence[Message] = field(default_factory=tuple)
    records: Records | None = None

    @property
    def is_one_write(self) -> bool:
        return len(self.deliveries) + (self.states is not None) <= 1 and not self.cancellations

    @property
    def spartes(self) -> int:
        """A bit for each Sparte that it bears on. A cancellation can bear on any."""
        if self.cancellations:
            return sum(1 << sparte for sparte in Sparte)
        held = {
            s for each in self.deliveries.values() for s in each.readings.series.spartes.tolist()
        }
        if self.states is not None:
            held |= {Sparte[name] for name in self.states["sparte"].unique().to_pylist()}
        return sum(1 << sparte for sparte in held)


def check_table_name(name: str | None) -> None:
    if name is not None and name not in (known := [*TableName, *RECORD_TABLES]):
        raise InvalidInput(f"table {name!r} takes no files; choose one of {', '.join(known)}")


def read_contents(
    context: Context, file: File, options: SpreadsheetOptions, table_name: str | None
) -> Contents:
    """The first bytes decide the format, and the name plays no part."""
    if not file.data:
        raise InvalidInput("the file is empty")
    if table_name in RECORD_TABLES:
        return _of_records(context, file, options, RECORD_TABLES[table_name])
    table = None if table_name is None else TableName(table_name)
    if file.data.startswith(ARROW_STARTS):
        raise InvalidInput("Parquet and Arrow go through DoPut, or unpacked to `edmd import`")
    if is_edifact(file.data):
        return _of_mscons(context, file, options, table)
    return _of_spreadsheet(context, file, options, table or TableName.METER_READS)


@contextmanager
def _reading_cells(context: Context, file: File) -> Iterator[SpreadsheetLimits]:
    """A workbook waits for its turn, because reading one takes a process of its own."""
    limits, call = context.config.limits, context.call
    with ExitStack() as reading:
        if call.visit and is_workbook(file.data):
            reading.enter_context(call.visit.workbook_turn(call.check_wanted))
        yield SpreadsheetLimits(limits.max_file_mib << 20, limits.max_delivery_intervals)


def _of_records(
    context: Context, file: File, options: SpreadsheetOptions, table: RecordTable
) -> Contents:
    if is_edifact(file.data):
        raise InvalidInput(f"MSCONS says itself where it goes; leave --table {table.name} out")
    with _reading_cells(context, file) as limits:
        records = read_records(file.data, table, options, limits)
    context.call.reserve(len(records.rows) * ROW_BYTES)
    understood = records.understood
    report = FileReport(name=file.name, understood=understood.lines(), records=understood)
    return Contents(report, {}, records=records)


def _of_spreadsheet(
    context: Context, file: File, options: SpreadsheetOptions, table: TableName
) -> Contents:
    with _reading_cells(context, file) as limits:
        sheet = read_spreadsheet(file.data, options, limits)
    readings = _taken_in(context, sheet.readings)
    runs = replace(readings.runs, cells=without_shape(readings.runs.cells, sheet.lacks_shape))
    readings = replace(readings, runs=runs)
    delivery = Delivery(readings, Source.API_IMPORT, kind=table.kind, is_spreadsheet=True)
    understood = sheet.understood
    report = FileReport(name=file.name, understood=understood.lines(), spreadsheet=understood)
    return Contents(report, {table: delivery})


def _of_mscons(
    context: Context, file: File, options: SpreadsheetOptions, only: TableName | None
) -> Contents:
    interchange = read_mscons(file.data)
    cancellations = [message for message in interchange.messages if message.cancels]
    if len(cancellations) > MAX_CANCELLATIONS:
        raise LimitExceeded(f"a file holds at most {MAX_CANCELLATIONS:,} cancellations")
    warnings = list(interchange.warnings)
    if stated := options.model_dump(exclude_defaults=True):
        warnings.append(f"MSCONS speaks for itself, so these had no effect: {', '.join(stated)}")
    account = account_of(interchange)
    report = FileReport(
        name=file.name, understood=account.lines(), mscons=account, warnings=warnings
    )
    deliveries = dict(_deliveries(context, interchange, only))
    return Contents(report, deliveries, _states(interchange), cancellations)


def _deliveries(
    context: Context, interchange: Interchange, only: TableName | None
) -> Iterator[tuple[TableName, Delivery]]:
    """One for each table that the messages go to. A message is a part for each of its versions."""
    messages, intervals = interchange.messages, interchange.intervals
    kinds = [_kind(message, only) for message in messages]
    for table in TableName:
        belongs = np.array([kind == table.kind for kind in kinds])[ints_of(intervals["message"])]
        if not belongs.any():
            continue
        rows = intervals if belongs.all() else intervals.filter(belongs)
        places, versions_us = ints_of(rows["message"]), ints_of(rows["version"])
        bounds = bounds_of(changes(places, versions_us))
        heads = (messages[place] for place in places[bounds[:-1]].tolist())
        parts = [
            Part(version_us, head.sender_mp_id, head.document_number, head.pid)
            for version_us, head in zip(versions_us[bounds[:-1]].tolist(), heads, strict=True)
        ]
        readings = _taken_in(context, rows.drop_columns(["message", "version"]))
        readings = in_parts(readings, np.diff(bounds).tolist())
        unnumbered = np.broadcast_to(np.int64(NO_ROW), len(rows))
        yield table, Delivery(readings, Source.MSCONS, parts, table.kind, row_numbers=unnumbered)


def _kind(message: Message, only: TableName | None) -> SeriesKind | None:
    if message.cancels:
        return None
    if only is not None and message.pid is not None:
        check_pid(message.pid, only.kind)
    return message.kind or (only or TableName.METER_READS).kind


def _states(interchange: Interchange) -> pa.Table | None:
    states = interchange.states
    if not len(states):
        return None
    for name in ("sender_mp_id", "document_number"):
        texts = pa.array([getattr(each, name) for each in interchange.messages], pa.string())
        states = states.append_column(name, texts.take(states["message"]))
    return states


def _taken_in(context: Context, rows: pa.Table) -> Readings:
    return take_in(rows.schema, rows.to_batches(), intake_rules(context), in_stored_units=True)
