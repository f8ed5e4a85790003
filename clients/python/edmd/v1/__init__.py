"""The messages and services of `edmd.v1`. `make generate` writes this package."""
