"""Closes a month for a generated utility, and checks that a figure that is not blocked is right."""
