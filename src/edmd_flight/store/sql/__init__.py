"""SQL over a caller's readings, run by DataFusion."""
