"""Embedders and the scoped Qdrant store."""
