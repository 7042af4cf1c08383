"""Measurements of Afterword. docs/reference/measurements.md gives the method and the results."""
