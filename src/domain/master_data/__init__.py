"""Master data: who supplies a location, from which meters, and by which formula."""
