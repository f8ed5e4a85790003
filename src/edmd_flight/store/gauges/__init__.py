"""Gauges, their raw readings, and the record of who changed them."""
