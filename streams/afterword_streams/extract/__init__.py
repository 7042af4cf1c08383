"""The extract stage: one `Extraction` for each window, many windows at a time, in any order.

Four things always hold. Every window that can be read gets an extraction, even if it gave no claims, so
a failure never looks like an empty chat. A window is finished only when the log has confirmed its
extraction. An erased turn is never sent to a model, and its claims are never written. No tenant waits
for another's trouble.

A window goes through three steps. `partition` accepts it, unless `extractions` already holds its
result. `queue` then serves tenants in turn, and the users of each tenant in turn, as the window's model
has a call free. `reading` makes the call, and `partition` appends the result. A result that
asks to forget is appended after those of its user's earlier windows.

Backfill has queues of its own, and gets a call only while half of the model's are free. In backfill, and when
more windows wait than the model has calls free, one user's small windows share a call, as `queue` decides.
Nothing waits in order to share.

A window that cannot be extracted becomes a dead letter. When a user's or a tenant's windows all fail,
the `FloodGuard` makes them wait. So does a paused tenant, and one whose model is down. The windows of
those who wait are set aside by `runtime/backlog/`. A few calls to a model that is down stay in flight,
and the first answer to one of them ends the wait.
"""
