"""Afterword: background memory extraction for chat platforms."""
