"""The use cases of settlement. All of them read through a `Book`."""
