"""Where readings are kept. All SQL lives here."""
