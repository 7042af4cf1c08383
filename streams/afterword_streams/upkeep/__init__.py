"""Background upkeep: which scopes are due, what is asked about them, and what that may cost."""
