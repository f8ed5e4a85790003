"""Use cases. Each is authorised once, whichever door it is called through."""
