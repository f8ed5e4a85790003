"""The cold tier: Iceberg tables in a warehouse, listed in PostgreSQL."""
