"""Qdrant's engine in this process, its files, and sharing it with other processes."""
