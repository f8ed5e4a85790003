"""A client for the edmd meter data server."""
