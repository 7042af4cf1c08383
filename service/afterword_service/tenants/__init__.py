"""Tenants' policies and spend as a running process knows them, and the operator's changes to them."""
