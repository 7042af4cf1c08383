"""Building a new generation beside the live one."""
