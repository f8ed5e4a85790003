"""What is wrong with values: the findings on a delivery, and the doubts that block billing."""
