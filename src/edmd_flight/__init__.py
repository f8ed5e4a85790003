"""The edmd server: doors call use cases, which call the store and the domain."""
