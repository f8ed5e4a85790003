"""The rules that rank a series' claims. `domain.resolve` applies them in their order."""
