"""Input events, as platforms write them."""
