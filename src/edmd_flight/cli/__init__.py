"""The `edmd` command."""
