"""The operator console: files for a browser, which then calls the HTTP routes like any client."""
