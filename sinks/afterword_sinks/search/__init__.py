"""Finding and ranking one scope's memories for a query."""
