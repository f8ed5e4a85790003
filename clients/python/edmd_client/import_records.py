"""What the server says of imports. proto/edmd/v1/file_imports.proto explains every field."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class FileImport:
    import_id: str
    recorded_at: datetime
    name: str
    actor: str
    delivery_ids: tuple[str, ...]
    intervals: int
    states: int
    cancellations: int
    undone_at: datetime | None
    undone_by: str | None
    undo_reason: str | None
    record_table: str | None
    records: int


@dataclass(frozen=True)
class DroppedRow:
    row: int | None
    malo_id: str | None
    obis_code: str | None
    time: datetime | None
    reason: str
    message: str


@dataclass(frozen=True)
class UndoneImport:
    undone_before: bool
    removed: int
    restored: int
    removed_states: int
    lifted_cancellations: int
    reverted_locations: int


@dataclass(frozen=True)
class ImportOption:
    name: str
    value: str


@dataclass(frozen=True)
class ImportProfile:
    name: str
    options: tuple[ImportOption, ...]
