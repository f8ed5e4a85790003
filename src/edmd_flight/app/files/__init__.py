"""Imports of MSCONS and spreadsheet files, which are parsed here for every door."""
