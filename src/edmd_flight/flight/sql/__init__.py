"""Flight SQL, served on the Flight port. No call leaves any state in the server."""
