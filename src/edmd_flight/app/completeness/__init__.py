"""Completeness: which locations cannot be billed, and how much depends on each."""
