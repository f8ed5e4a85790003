"""Numbered schema migrations. Each file here runs once, in order, and is never edited again."""

from importlib.resources import files

from domain.errors import SetupError
from edmd_flight.store.database import Transaction

OLDEST_POSTGRESQL = 15


def migrate(tx: Transaction) -> None:
    """Bring the schema up to date. Servers that start together take turns."""
    tx.execute("SELECT pg_advisory_xact_lock(hashtextextended('edmd migrations', 0))")
    for number, script in pending_migrations(tx):
        if number == 1:
            tx.execute(
                "CREATE TABLE edmd_migrations (number integer PRIMARY KEY, run_at timestamptz)"
            )
        tx.run_script(script)
        tx.execute("INSERT INTO edmd_migrations VALUES (:number, now())", number=number)


def pending_migrations(tx: Transaction) -> list[tuple[int, str]]:
    """Changes nothing. Raises `SetupError` if this version cannot use the database."""
    if (version := tx.value("SELECT current_setting('server_version_num')::int / 10000")) < (
        OLDEST_POSTGRESQL
    ):
        raise SetupError(f"PostgreSQL {version} is too old: {OLDEST_POSTGRESQL} or newer is needed")
    scripts = sorted(
        (int(file.name[:4]), file.read_text(encoding="utf-8"))
        for file in files(__name__).iterdir()
        if file.name.endswith(".sql")
    )
    # Asking the catalog table, not its cache, sees what another server has just committed.
    exists = tx.value(
        """
        SELECT count(*) FROM pg_tables
        WHERE schemaname = current_schema AND tablename = 'edmd_migrations'
        """
    )
    applied = tx.value("SELECT max(number) FROM edmd_migrations") if exists else 0
    if applied > len(scripts):
        raise SetupError(
            f"the database has schema {applied}, but this edmd knows only {len(scripts)}"
        )
    return scripts[applied:]
