"""What became of one session's turns, worked out from the records that the stages write anyway.

`log` has each turn, and a note of each one that intake left out. `windows` has its window, and `extractions` the
call, the claims and the guards' refusals. The store says what the claims came to. `gather` reads these, and `explain`
turns them into an answer with no I/O.

Kafka cannot look a record up by its key, so the topic `trace` holds an `index` of where each session lies in those
three topics. It also holds the `doubts` that the arbiter did not clear, which leave no other record.

Nothing is kept for the trace that holds a user's words, and it shows no words but those of stored memories. So
whatever takes a memory away, or keeps a claim from becoming one, takes it out of the trace too.
"""
