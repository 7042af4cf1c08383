"""The intake stage turns the platform's events into Afterword's own records.

Producers may use any key, any partitioner and any of the known formats, so nothing about an input record is trusted.
Each is decoded into events, and each event is checked, stripped of secrets and given an id that is the same every
time it is sent. Turns and session boundaries go on to `log`, and commands and erasures to `commands`. Both topics
are keyed by scope, which is one user of one tenant, so from here on a user's records stay on one partition.

The stage needs no state between batches. It appends all that a batch gives and then commits its offset, together
with its counts. A crash between the two repeats the batch, and the later stages skip the repeats by their ids.

An event that is bad, or on which the code fails, becomes a dead letter, and the other events of its record go on.
An erasure on which the code fails stops the stage instead, because passing over it would keep what must be removed.
"""
