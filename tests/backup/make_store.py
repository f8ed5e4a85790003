"""Adds the committed store of a format: `python -m tests.backup.make_store NUMBER [CHECKOUT]`.

The server runs from CHECKOUT, if one is given. Its warehouse is a bucket, so that the absolute
paths in Iceberg's metadata name nothing of the machine.
"""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

from edmd_flight.config import ArchiveConfig, DatabaseConfig
from edmd_flight.store.backup import take_backup
from edmd_flight.store.cold.warehouse import Warehouse
from edmd_flight.store.database import Database
from edmd_flight.store.private_postgres import private_postgres
from edmd_flight.store.private_postgres.account import Account
from edmd_flight.store.private_postgres.programs import OLDEST_MAJOR, find_programs
from tests.backup import history
from tests.backup.committed import STORES, TENANTS, ask
from tests.support.minio import NO_METADATA_LOOKUPS, installed_minio, running_minio
from tests.support.server import ServerProcess, new_database
from tests.support.wire import Wire, readings


def make_store(number, checkout, scratch, started):
    os.environ.update(NO_METADATA_LOOKUPS)
    url = new_database(started.enter_context(private_postgres(scratch)))
    minio = started.enter_context(running_minio(installed_minio(), scratch / "minio", "meters"))
    archive = minio.archive_section("s3://meters/edmd")
    # Nothing listens at the receiver's port, so events stay in the outbox.
    deaf = started.enter_context(socket.socket())
    deaf.bind(("127.0.0.1", 0))
    webhook = {"erp_webhook_url": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
    env = checkout and {"PYTHONPATH": f"{checkout}/src:{checkout}/clients/python"}
    process = ServerProcess(scratch / "server", url, TENANTS, env, archive=archive, webhook=webhook)
    with process.running():
        answers = live_and_answer(process)

    warehouse = Warehouse.open(ArchiveConfig(**archive), scratch)
    with closing(Database(url, DatabaseConfig())) as database:
        manifest = take_backup(database, warehouse, scratch / "backup")
    assert manifest.format == number
    assert all(manifest.table_rows.values()), f"a table is empty: {manifest.table_rows}"
    contents = {"database.sql": dump(url)}
    for path in warehouse.paths_under(""):
        with warehouse.reading(path) as file:
            contents[f"warehouse/{path}"] = file.read()
    for path in filter(Path.is_file, (scratch / "backup").rglob("*")):
        contents[str(path.relative_to(scratch))] = path.read_bytes()
    write(number, contents, answers)


def live_and_answer(process):
    north, south, west = (process.fresh_tenant() for _ in TENANTS)
    questions = [("north", *question) for question in history.live_through(north, Wire(north))]
    Wire(south).put(readings([5, 6]))
    questions.append(("south", "flight", {}))
    asked = [dict(zip(("tenant", "door", "request"), one, strict=True)) for one in questions]
    answers = [question | {"answer": ask(process, **question)} for question in asked]
    history.leave_work_undone(west, Wire(west))
    process.stop(signal.SIGKILL)
    return answers


def dump(url):
    """The oldest pg_dump writes what every later PostgreSQL reads."""
    place = urlsplit(url)
    options = ["--inserts", "--no-owner", "--no-privileges", "--no-toast-compression"]
    address = ["-h", place.hostname, "-p", str(place.port), "-U", place.username, place.path[1:]]
    script = subprocess.check_output(
        [find_programs(Account(), OLDEST_MAJOR) / "pg_dump", *options, *address],
        env=os.environ | {"PGPASSWORD": place.password},
    )
    # Comments name the machine's build, and only psql understands the commands with a backslash.
    return b"".join(
        line for line in script.splitlines(keepends=True) if not line.startswith((b"--", b"\\"))
    )


def write(number, contents, answers):
    STORES.mkdir(exist_ok=True)
    with tarfile.open(STORES / f"format-{number}.tar.gz", "x:gz") as archive:
        for name, content in sorted(contents.items()):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    lines = (json.dumps(answer, separators=(",", ":")) + "\n" for answer in answers)
    (STORES / f"format-{number}.answers.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        source = Path(sys.argv[2]).resolve() if len(sys.argv) > 2 else None
        make_store(int(sys.argv[1]), source, Path(directory), stack)
