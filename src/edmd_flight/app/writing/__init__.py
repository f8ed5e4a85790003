"""The one step by which intervals are stored. Start with `write`."""
