"""Reads what is needed to judge values against their series' history, and keeps that cheap."""
