"""Reads locations' energy from the store. Start with `book`."""
