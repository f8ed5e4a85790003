"""The clients of a run. They use the doors as outside programs do, and keep journals."""
