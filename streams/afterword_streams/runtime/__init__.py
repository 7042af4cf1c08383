"""Running a stage on a partition: leases, commits, counts, dead letters and read-ahead.

A host gives each partition an `Owner`, which runs the stage under a `Lease` and starts it again after an outage. The
stage takes batches from its lease, appends its output, and hands what is finished to its `Committer`.
"""
