"""The scoped store, on a Qdrant server or on Qdrant's engine in this process."""
