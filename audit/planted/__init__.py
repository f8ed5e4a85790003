"""Bugs that show what the check catches. They are planted as the torture run plants its own."""
