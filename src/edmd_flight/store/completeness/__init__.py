"""The summaries from which the overview and the worklist are answered."""
