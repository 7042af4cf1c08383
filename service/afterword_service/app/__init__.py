"""Building a running process from the settings, and watching over it."""
