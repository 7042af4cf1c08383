"""Measurements of Afterword. docs/performance.md gives the method and the results."""
