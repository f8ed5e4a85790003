"""Turns locations' energy into the intervals that readers get. Start with `row_series`."""
