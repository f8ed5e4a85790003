"""What a scan reads besides stored values: locations' energy. Start with `energy_series`."""
