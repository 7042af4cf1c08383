"""What an operator runs: loading files, checks, replays, backups and repairs."""
