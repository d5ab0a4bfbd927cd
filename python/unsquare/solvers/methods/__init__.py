"""Iterations that take a start towards a signal that fits the data."""
