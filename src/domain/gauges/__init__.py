"""Gauges: raw readings as meters report them, and the intervals that follow from them."""
