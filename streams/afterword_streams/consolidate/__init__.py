"""The consolidate stage decides what each claim and command changes. It is the only writer of its memories.

All records of a scope, which is one user of one tenant, are on one partition, and a partition has one owner. So
nobody else can change a scope between the moment it is read and the moment the decision is written.

The stage works in rounds. A round takes every waiting command and a fair share of each scope's extractions. Scopes
are decided side by side, each in a `Workspace` that stages its writes in memory. Within a scope, commands come
first, then the hourly sweep of expired memories, then the extractions in their order. The writes of all scopes are
committed to `memories` in one transaction and applied to the store, and only then do the checkpoints move. After a
crash the round is done again, which changes nothing, because ids come from the evidence.

Every statement takes the path of `extractions.py`. A model, the arbiter, is asked what code cannot tell of it, and
how it relates to stored memories (`questions.py`, `answers.py`, `forget_requests.py`). The call runs in the
background, and its extraction joins a later round with the answer. Commands and other scopes do not wait: what a
command leaves to the arbiter is appended to `extractions`, and takes its turn there.
If the arbiter is down, or the tenant is paused, `runtime/backlog/` sets that tenant's extractions aside.

The scope of a user id that was merged keeps nothing: `handover.py` sends it all to the account's partition.

The ledger is read before a round is decided and again before it is written, so work in flight brings nothing back.
`amending.py` applies what it says to the memories and to the claims on their way.

A command, extraction or sweep that fails has its staged writes undone and becomes a dead letter, and the round goes
on. An erasure is the exception: if it cannot be read or applied, the stage stops.
"""
