"""Faults on real processes, on loopback. See docs/guarantees.md."""
