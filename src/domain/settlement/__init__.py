"""What the readings are stored for: exact quantities by location and period."""
