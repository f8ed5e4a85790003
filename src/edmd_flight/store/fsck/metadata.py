"""Follows each Iceberg table from its metadata to its files, and holds that against the list."""

import json
from collections.abc import Iterator, Sequence

from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from pyiceberg.manifest import DataFile as ManifestDataFile
from pyiceberg.manifest import read_manifest_list
from pyiceberg.table.metadata import TableMetadataUtil

from edmd_flight.store.cold import catalog
from edmd_flight.store.cold.catalog import Pointer
from edmd_flight.store.cold.iceberg import entry_of
from edmd_flight.store.cold.index import DataFile
from edmd_flight.store.cold.warehouse import Warehouse
from edmd_flight.store.fsck.files import read_whole
from edmd_flight.store.fsck.report import Check, Inspection


class _Files(PyArrowFileIO):
    """The metadata names the place where it was written, and the warehouse may have moved since."""

    def __init__(self, warehouse: Warehouse, written_url: str | None) -> None:
        super().__init__()
        self._warehouse, self.prefix = warehouse, f"{written_url}/"

    def new_input(self, location: str) -> PyArrowFile:
        place = self._warehouse.locate(location.removeprefix(self.prefix))
        return PyArrowFile(location, place, self._warehouse.filesystem)


def check_metadata(inspection: Inspection, files: Sequence[DataFile]) -> None:
    pointers = catalog.read_pointers(inspection.tx)
    io = _Files(inspection.warehouse, catalog.read_archive(inspection.tx).warehouse_url)
    for table in sorted({file.table_name for file in files} - set(pointers)):
        inspection.found(Check.ICEBERG, f"{table} has files, but no metadata")
    for table, pointer in pointers.items():
        contents = [read_whole(inspection, path) for path in pointer.paths]
        if contents[0] is None or None in contents:
            continue
        listed = [file for file in files if file.table_name is table]
        try:
            faults = list(_faults(io, pointer, contents[0], listed))
        except Exception as error:  # What PyIceberg raises for a garbled file has no common base.
            faults = [f"its metadata cannot be read ({str(error)[:200]})"]
        for fault in faults:
            inspection.found(Check.ICEBERG, f"{table}: {fault}")


def _faults(io: _Files, pointer: Pointer, text: bytes, files: Sequence[DataFile]) -> Iterator[str]:
    if json.loads(text) != json.loads(pointer.metadata):
        yield f"{pointer.metadata_path} is not the metadata that the catalog serves"
    metadata = TableMetadataUtil.parse_raw(pointer.metadata)
    snapshot = metadata.current_snapshot()
    if snapshot is None or snapshot.manifest_list != io.prefix + pointer.manifest_list_path:
        yield f"its snapshot does not point to {pointer.manifest_list_path}"
        return
    manifests = list(read_manifest_list(io.new_input(snapshot.manifest_list)))
    if [one.manifest_path for one in manifests] != [io.prefix + path for path in pointer.paths[2:]]:
        yield f"{pointer.manifest_list_path} lists other manifests than the database"
        return
    entries = [entry.data_file for one in manifests for entry in one.fetch_manifest_entry(io)]
    expected = {
        io.prefix + file.path: entry_of(io.prefix + file.path, file, metadata.schema(), 0).data_file
        for file in files
    }
    for entry in entries:
        if (listed := expected.pop(entry.file_path, None)) is None:
            yield f"its manifest holds {entry.file_path} too often, or the file list lacks it"
        elif _facts(entry) != _facts(listed):
            yield f"its manifest and the file list describe {entry.file_path} differently"
    yield from (f"its manifest lacks {url}" for url in expected)


def _facts(file: ManifestDataFile) -> tuple[object, ...]:
    bounds = dict(file.lower_bounds or {}), dict(file.upper_bounds or {})
    return file.record_count, file.file_size_in_bytes, file.partition, bounds
