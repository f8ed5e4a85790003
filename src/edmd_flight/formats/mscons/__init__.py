"""MSCONS, the EDIFACT message in which the German market exchanges meter data."""
