"""The four stages. Each runs on one partition, under a `Lease`, and knows no transport."""
