"""Gauges: their settings and raw readings, and the derivation of intervals from them."""
