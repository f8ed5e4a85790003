"""What the server's own substitutes rest on."""
