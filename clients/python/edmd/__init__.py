"""The generated stubs of the gRPC API."""
