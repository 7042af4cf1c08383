"""What a model is asked, and how its answers are read: extraction, the arbiter and upkeep."""
