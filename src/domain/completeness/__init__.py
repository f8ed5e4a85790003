"""What was expected of each location, held against what has arrived."""
