"""What PostgreSQL says of those who wait for a lock."""

from tests.support.server import sql


def awaits_a_lock(url):
    """Whether anyone in this database has done so for a moment."""
    waiting = """
        SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE datname = current_database() AND waitstart < now() - interval '50 ms'
    """
    return bool(sql(url, waiting))
