"""Vouches for the files that DataFusion reads by itself, since it verifies no checksum."""

import threading
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
from cachetools import TTLCache, cached
from cachetools.keys import hashkey

from edmd_flight.store.cold.index import DataFile
from edmd_flight.store.cold.warehouse import Warehouse, failure

REMEMBERED_FILES = 65_536
REMEMBERED_SECS = 6 * 3600
"""A disk can spoil a file and leave its size and time as they were."""
THREADS = 8


def verify_files(warehouse: Warehouse, files: Sequence[DataFile]) -> None:
    """Raises `Unavailable` unless all are as they were written. Few are read more than once."""

    def verify(file: DataFile) -> None:
        _verify(warehouse, file, warehouse.version_of(file.path))

    with ThreadPoolExecutor(THREADS, "verify") as threads:
        list(threads.map(verify, files))


@cached(
    TTLCache(REMEMBERED_FILES, REMEMBERED_SECS),
    lambda warehouse, file, version: hashkey(warehouse.url(file.path), version),
    threading.Lock(),
)
def _verify(warehouse: Warehouse, file: DataFile, version: object) -> None:
    if file.file_crc:
        is_sound = warehouse.crc_of(file.path) == file.file_crc
    else:
        is_sound = zlib.crc32(warehouse.read_footer(file.path)) == file.footer_crc
        _verify_pages(warehouse, file)
    if not is_sound:
        raise failure(file.path, "this is not the file that was written")


def _verify_pages(warehouse: Warehouse, file: DataFile) -> None:
    """Much slower, because pyarrow verifies only what it decodes."""
    with warehouse.reading(file.path) as source:
        parquet = pq.ParquetFile(source, page_checksum_verification=True)
        for group in range(parquet.num_row_groups):
            parquet.read_row_group(group, use_threads=False)
