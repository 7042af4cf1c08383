"""The rules that turn mentions into memories. Nothing here does I/O or reads a clock."""
