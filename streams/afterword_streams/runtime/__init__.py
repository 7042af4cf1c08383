"""Running a stage on a partition: leases, checkpoints, read-ahead and containing errors."""
