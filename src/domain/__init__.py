"""Metering rules as pure functions on Arrow and NumPy arrays: no I/O and no clock."""
