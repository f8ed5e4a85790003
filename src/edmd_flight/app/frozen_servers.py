"""Keeps a server that has frozen from holding up the others."""

from edmd_flight.app.use_case import App
from edmd_flight.store.frozen_servers import end_stalled_statements


def free_locks_of_frozen_servers(app: App) -> None:
    """A background job."""
    end_stalled_statements(app.database, app.config.database.stall_timeout_secs)
