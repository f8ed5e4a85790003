"""Clearing gaps: which time is missing, and the substitutes (Ersatzwerte) that fill it."""
