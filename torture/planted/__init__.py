"""Bugs that show what the auditor catches. They are planted from outside, as a server starts."""
