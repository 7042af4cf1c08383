"""Faults on real processes, on loopback. See docs/architecture.md."""
