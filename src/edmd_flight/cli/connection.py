"""The data directory's `connection.json`, by which a running server tells clients where it is."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from domain.errors import SetupError

_FILE_NAME = "connection.json"


def default_data_dir() -> Path:
    """The data directory when `--data-dir` is not given."""
    return Path(os.environ.get("EDMD_DATA_DIR") or "edmd-data")


def read_connection(data_dir: Path) -> dict[str, str]:
    """Raises `SetupError` if no server has announced itself in the directory."""
    path = data_dir / _FILE_NAME
    try:
        connection = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise SetupError(
            f"no server is running in {data_dir}: start one with `edmd serve`,"
            " or name another with --data-dir or --url"
        ) from None
    except ValueError:
        connection = None
    if not isinstance(connection, dict) or "flight" not in connection:
        raise SetupError(f"{path} is damaged; restarting the server writes it again")
    return connection


def write_connection(data_dir: Path, connection: Mapping[str, str]) -> None:
    write_private_file(data_dir / _FILE_NAME, json.dumps(dict(connection), indent=2) + "\n")


def remove_connection(data_dir: Path) -> None:
    (data_dir / _FILE_NAME).unlink(missing_ok=True)


def write_private_file(path: Path, text: str) -> None:
    """Only the owner can read the file, and readers see all of it or none, even after a crash."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
