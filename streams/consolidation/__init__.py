"""The parts of the consolidate stage: reading a scope, deciding, and writing."""
