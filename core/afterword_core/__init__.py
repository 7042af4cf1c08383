"""The rules and records that every stage shares. Nothing here does I/O, and none of it is a public API."""
