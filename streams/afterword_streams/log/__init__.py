"""The log that every stage reads and writes: its protocol, its topics, and its small shared records."""
