"""The folder or bucket that holds the cold tier. Files in it are written once, and never change."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from domain.errors import SetupError, Unavailable
from edmd_flight.config import ArchiveConfig

log = logging.getLogger(__name__)

TIMEOUT_SECS = 30


@dataclass(frozen=True)
class Warehouse:
    """Paths are relative to the root."""

    filesystem: fs.FileSystem
    root: str
    root_url: str

    @classmethod
    def open(cls, config: ArchiveConfig, data_dir: Path) -> Self:
        """Creates nothing, and does not ask whether the store answers."""
        if config.storage_uri is None:
            return cls.in_folder(data_dir / "warehouse")
        scheme, _, place = config.storage_uri.partition("://")
        place = place.rstrip("/")
        match scheme:
            case "file":
                return cls.in_folder(Path(unquote(place)))
            case "memory":
                return cls.in_folder(_temporary_folder() / quote(place or "warehouse", safe=""))
            case "gs":
                return cls(_gcs(), place, f"gs://{place}")
            case "abfss":
                # A query may hold a secret, and the URL is written into every manifest.
                url = config.storage_uri.partition("?")[0].rstrip("/")
                return cls(*_azure(config.storage_uri), url)
        return cls(_s3(config), place, f"s3://{place}")

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        # Iceberg engines take the path of a file URL as it stands, with no percent-decoding.
        return cls(fs.LocalFileSystem(), str(folder.resolve()), f"file://{folder.resolve()}")

    def url(self, path: str) -> str:
        return f"{self.root_url}/{path}"

    def locate(self, path: str) -> str:
        """The path as `filesystem` knows it."""
        return f"{self.root}/{path}"

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @contextmanager
    def reading(self, path: str) -> Iterator[pa.NativeFile]:
        with _or_unavailable(path), self.filesystem.open_input_file(self.locate(path)) as file:
            yield file

    def read_footer(self, path: str) -> bytes:
        """The end of a Parquet file, which holds all of its metadata."""
        with self.reading(path) as file:
            size = file.size()
            length = 8 + int.from_bytes(file.read_at(4, max(size - 8, 0)), "little")
            return bytes(file.read_at(min(length, size), max(size - length, 0)))

    @contextmanager
    def creating(self, path: str) -> Iterator[str]:
        """Yields where on `filesystem` to write. The file is durable when the block ends."""
        location = Path(self.locate(path))
        with _or_unavailable(path):
            if self.is_local:
                Path(self.root).mkdir(mode=0o700, parents=True, exist_ok=True)
                location.parent.mkdir(parents=True, exist_ok=True)
            yield self.locate(path)
            if self.is_local:
                # Each folder up to the warehouse's parent may have been made for this file.
                for name in (location, *location.parents[: path.count("/") + 2]):
                    _sync(name)

    def paths_under(self, folder: str) -> list[str]:
        selector = fs.FileSelector(self.locate(folder), allow_not_found=True, recursive=True)
        with _or_unavailable(folder):
            entries = self.filesystem.get_file_info(selector)
        return [entry.path.removeprefix(f"{self.root}/") for entry in entries if entry.is_file]

    def delete(self, path: str) -> None:
        with _or_unavailable(path), suppress(FileNotFoundError):
            self.filesystem.delete_file(self.locate(path))


def failure(path: str, cause: object) -> Unavailable:
    """A file that is missing or damaged must fail a request, and never shrink its answer."""
    log.warning("The warehouse failed on %s: %s", path, cause)
    return Unavailable("the warehouse is unavailable; the server's log has the cause")


@contextmanager
def _or_unavailable(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise failure(path, error) from error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _temporary_folder() -> Path:
    """The same on every start, because the database outlives the process."""
    folder = Path(tempfile.gettempdir(), f"edmd-warehouse-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise SetupError(f"{folder} belongs to another user; give [archive] a storage_uri")
    log.warning("The warehouse is in %s: archived readings vanish with that folder", folder)
    return folder


def _gcs() -> fs.FileSystem:
    return fs.GcsFileSystem(retry_time_limit=timedelta(seconds=TIMEOUT_SECS))


def _azure(uri: str) -> tuple[fs.FileSystem, str]:
    try:
        filesystem, root = fs.FileSystem.from_uri(uri)
    except (pa.ArrowException, ValueError):
        raise SetupError(
            "archive.storage_uri must read abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"
        ) from None
    return filesystem, root.rstrip("/")


def _s3(config: ArchiveConfig) -> fs.FileSystem:
    endpoint = urlsplit(config.endpoint_url or "https://")
    key, secret = config.access_key_id, config.secret_access_key
    return fs.S3FileSystem(
        region=config.s3_region,
        scheme=endpoint.scheme,
        endpoint_override=endpoint.netloc or None,
        access_key=key.get_secret_value() if key else None,
        secret_key=secret.get_secret_value() if secret else None,
        connect_timeout=TIMEOUT_SECS,
        request_timeout=TIMEOUT_SECS,
    )
