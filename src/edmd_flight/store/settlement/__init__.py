"""What frozen settlements store beside their lines."""
