"""Data formats, as pure functions that know nothing of the server."""
