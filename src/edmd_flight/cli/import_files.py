"""`edmd import`: stores the intervals of Parquet and Arrow files."""

import argparse
import hashlib
import json
import stat
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from rich.text import Text

from domain.obis import normalise_obis
from domain.units import parse_unit
from edmd_client import (
    Client,
    EdmdError,
    InvalidInput,
    LimitExceeded,
    PartlyStored,
    Receipt,
    SessionConflict,
)
from edmd_flight.cli.file_readers import read_file
from edmd_flight.cli.receipt_text import berlin_time, describe
from edmd_flight.cli.remote import add_server_options, connect
from edmd_flight.cli.supplied_columns import SuppliedColumn, with_columns
from edmd_flight.cli.terminal import counted, plain_console, printable, progress_bar

_MIB = 1 << 20


@dataclass(frozen=True)
class Outcome:
    """What became of one file. One that was stored in part has a receipt and an error."""

    path: Path
    receipt: Receipt | None = None
    error: EdmdError | None = None

    @property
    def is_complete(self) -> bool:
        return self.error is None and self.receipt is not None and self.receipt.dropped == 0


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "import",
        help="store the intervals of Parquet or Arrow files",
        description="Store the intervals of Parquet or Arrow files. Importing a file a second "
        "time changes nothing. The exit status is 0 only if every row of every file was stored.",
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--malo", metavar="ID", help="the location, if the files name none")
    parser.add_argument("--obis", metavar="CODE", help="the OBIS code, if the files name none")
    parser.add_argument("--unit", help="the unit, if the files name none")
    parser.add_argument(
        "--stamp",
        choices=("start", "end"),
        help="which end of its interval a lone timestamp marks; no effect on files with both ends",
    )
    parser.add_argument("--table", default="meter_reads", help="default: %(default)s")
    parser.add_argument("--dry-run", action="store_true", help="show the receipt, store nothing")
    parser.add_argument("--again", action="store_true", help="store a file anew, as a new version")
    add_server_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    columns = _supplied_columns(args)
    outcomes = []
    with connect(args) as client:
        # A server that is down, or refuses the token, ends the command here and not once a file.
        max_file_mib = client.limits.max_file_mib
        if args.stamp:
            note = "--stamp has no effect: Parquet and Arrow files give both ends of an interval."
            plain_console(stderr=True).print(note, style="dim")
        for path in args.files:
            outcomes.append(_try_file(client, path, columns, max_file_mib, args))
            if not args.json:
                _print(outcomes[-1], dry_run=args.dry_run)
    if args.json:
        report = {"dry_run": args.dry_run, "files": [_as_json(outcome) for outcome in outcomes]}
        print(json.dumps(report, indent=2, default=datetime.isoformat))
    return 0 if all(outcome.is_complete for outcome in outcomes) else 1


def _supplied_columns(args: argparse.Namespace) -> list[SuppliedColumn]:
    options: tuple[tuple[str, str, str | None, Callable[[str], object]], ...] = (
        ("--malo", "malo_id", args.malo, str.upper),
        ("--obis", "obis_code", args.obis, normalise_obis),
        ("--unit", "unit", args.unit, parse_unit),
    )
    return [
        SuppliedColumn(option, name, value.strip(), canonical)
        for option, name, value, canonical in options
        if value is not None
    ]


def _try_file(
    client: Client,
    path: Path,
    columns: list[SuppliedColumn],
    max_file_mib: int,
    args: argparse.Namespace,
) -> Outcome:
    try:
        _check_size(path, max_file_mib)
        return Outcome(path, _put_file(client, path, columns, args))
    except PartlyStored as error:
        return Outcome(path, error.stored, error)
    except SessionConflict as error:
        # The same file falls into other deliveries once the server's limit has changed.
        return Outcome(path, error=SessionConflict(f"{error}; --again stores the file anew"))
    except EdmdError as error:
        return Outcome(path, error=error)
    except OSError as error:
        return Outcome(path, error=InvalidInput(error.strerror or str(error)))
    except KeyboardInterrupt:
        # The server may have committed a delivery whose receipt was still on its way.
        if not args.dry_run:
            note = "interrupted, and possibly stored in part; importing it again finishes it"
            plain_console(stderr=True).print(f"{printable(path)}: {note}")
        raise


def _check_size(path: Path, max_file_mib: int) -> None:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InvalidInput("not a regular file")
    if status.st_size > max_file_mib * _MIB:
        raise LimitExceeded(
            f"the file has {status.st_size:,} bytes, "
            f"and the server's max_file_mib allows {max_file_mib:,} MiB"
        )


def _put_file(
    client: Client, path: Path, columns: list[SuppliedColumn], args: argparse.Namespace
) -> Receipt:
    with read_file(path) as content, progress_bar(path.name, content.row_count) as show_progress:
        return client.put(
            with_columns(content.batches, columns),
            table=args.table,
            session_id=f"file-{uuid.uuid4() if args.again else _digest(path, args.table, columns)}",
            source="API_IMPORT",
            validate_only=args.dry_run,
            on_progress=show_progress,
        )


def _digest(path: Path, table: str, columns: list[SuppliedColumn]) -> str:
    """Covers all that decides which rows are sent. The file's name plays no part."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps([table, {column.name: column.value for column in columns}]).encode())
    return digest.hexdigest()


def _print(outcome: Outcome, *, dry_run: bool) -> None:
    name = (f"{printable(outcome.path)}: ", "bold")
    if outcome.error:
        message = (printable(" ".join(str(outcome.error).splitlines())), "red")
        plain_console(stderr=True).print(Text.assemble(name, message))
    elif receipt := outcome.receipt:
        console = plain_console()
        console.print(Text.assemble(name, _headline(receipt, dry_run=dry_run)))
        # A replayed receipt tells of the first import, and matters again only if rows are missing.
        if not receipt.replayed or receipt.dropped:
            console.print(*describe(receipt), sep="\n")


def _headline(receipt: Receipt, *, dry_run: bool) -> str:
    if receipt.replayed and receipt.recorded_at:
        return (
            f"already imported at {berlin_time(receipt.recorded_at)}; nothing changed "
            "(--again stores it anew)"
        )
    intervals = counted(receipt.received - receipt.dropped, "interval")
    headline = f"dry run, would store {intervals}" if dry_run else f"stored {intervals}"
    if earlier := sum(each.received - each.dropped for each in receipt.deliveries if each.replayed):
        headline += f", {earlier:,} of them by an earlier import"
    if receipt.dropped:
        headline += f", leaving out {counted(receipt.dropped, 'row')}"
    return headline


def _as_json(outcome: Outcome) -> dict[str, object]:
    error = outcome.error
    return {
        "file": str(outcome.path),
        "complete": outcome.is_complete,
        "receipt": outcome.receipt and asdict(outcome.receipt),
        "error": error and {"reason": error.reason, "message": str(error)},
    }
