"""One module for each group of commands. Each only parses, calls and prints."""
