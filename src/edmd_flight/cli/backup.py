"""`edmd backup` and `edmd restore`."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from edmd_flight.cli.local_store import add_store_options, opened_store
from edmd_flight.cli.terminal import counted, plain_console, printable

if TYPE_CHECKING:
    from edmd_flight.store.backup import Manifest


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    backup = commands.add_parser(
        "backup",
        help="save both tiers as they are at one instant",
        description="Saves the database and the warehouse, for all tenants, as they are at one"
        " instant. Servers may go on running.",
    )
    backup.add_argument("directory", type=Path, metavar="BACKUP", help="a new or empty directory")
    add_store_options(backup)
    backup.set_defaults(run=_backup)

    restore = commands.add_parser(
        "restore",
        help="make a new store from a backup",
        description="Verifies a backup, and restores it into an empty database and warehouse.",
    )
    restore.add_argument("directory", type=Path, metavar="BACKUP", help="what `edmd backup` made")
    restore.add_argument("--check", action="store_true", help="only verify the backup")
    add_store_options(restore)
    restore.set_defaults(run=_restore)


def _backup(args: argparse.Namespace) -> int:
    from edmd_flight.store.backup import take_backup

    with opened_store(args) as store, plain_console(stderr=True).status("Backing up"):
        manifest = take_backup(*store, args.directory)
    return _report(args, manifest, f"Saved {args.directory}")


def _restore(args: argparse.Namespace) -> int:
    from edmd_flight.store.backup import restore_backup, verify_backup

    with plain_console(stderr=True).status("Verifying"):
        manifest = verify_backup(args.directory)
    if args.check:
        return _report(args, manifest, f"{args.directory} is whole")
    with opened_store(args, new=True) as store, plain_console(stderr=True).status("Restoring"):
        restore_backup(args.directory, manifest, *store)
    return _report(args, manifest, f"Restored, with the warehouse at {store[1].root_url}")


def _report(args: argparse.Namespace, manifest: "Manifest", headline: str) -> int:
    rows, size = sum(manifest.table_rows.values()), sum(manifest.file_bytes.values())
    files = len(manifest.file_bytes) - len(manifest.table_rows)
    taken_at = manifest.taken_at.isoformat()
    if args.json:
        stated = {"format": manifest.format, "taken_at": taken_at, "tenants": manifest.tenants}
        print(json.dumps(stated | {"rows": rows, "warehouse_files": files, "bytes": size}))
    else:
        print(
            f"{printable(headline)}: {counted(len(manifest.tenants), 'tenant')} as of {taken_at}, "
            f"{counted(rows, 'database row')} and {counted(files, 'warehouse file')} "
            f"in {size / 2**20:,.1f} MiB."
        )
    return 0
