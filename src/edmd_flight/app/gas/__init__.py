"""Gas volume as energy: whose factors apply, and which Zustandszahl a volume was given."""
