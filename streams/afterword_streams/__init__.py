"""Input formats, the four stages, and the hosts that run them."""
