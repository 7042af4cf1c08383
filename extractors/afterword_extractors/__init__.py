"""Turn a window into checked claims, with a model or without one."""
