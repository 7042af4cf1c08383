"""Erasing a user or a tenant, and finding out what the erasure reached."""
