"""The host for one process, over a SQLite log."""
