"""Talking to a model server: requests, retries, rate limits, replies and prices."""
