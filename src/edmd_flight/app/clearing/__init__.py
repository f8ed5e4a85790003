"""Fills gaps with substitutes, on request or by the clock, and keeps those up to date.

Start with `substitutes`, which has the use cases. They `plan` without any lock, and then store.
"""
