"""A location's energy: what it owes, what counts at each moment, and what is wrong with that."""
