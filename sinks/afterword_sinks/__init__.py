"""Embedders, the scoped Qdrant store and ranking."""

import os

# Read when the libraries are first imported, which qdrant-client does as well as the local embedder.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_VERBOSITY", "error")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
