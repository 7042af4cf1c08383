"""The ledger: all that was taken back, as ids, times and hashes. It holds no text.

- `standing.py` says what stands of a record. It is pure, and it is the only place that decides.
- `topics.py` keeps the ledger in three topics, and reads them through lasting local tables.
- `merges.py` says which user ids are one person.
"""
