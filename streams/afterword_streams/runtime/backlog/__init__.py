"""Reading a partition so that one tenant's backlog holds up no other. The last two stages share this.

Three things always hold. The committed offset never passes an unfinished record, so lag, `settled`,
retention and replay treat a record that is set aside like any other that is unfinished. Each record is
counted once. Memory depends on the read-ahead limit and the number of tenants, and not on the backlog.

To set records aside is to skip them and remember where the skipping began. Nothing is copied: the text
stays in the stage's input topic, where erasure and retention already reach it. A tenant is set aside
when it must wait, or when the read-ahead is full and much of it is that tenant's. A single user is set
aside when only they must wait. Each gets a lane with a cursor, and all others share the main lane.

Backfill is set aside from the start, in lanes of its own, so that it fills no live lane's read-ahead, and
a wait for live work can leave its cursors out. The stages serve it only as far as live work leaves them room.

The host's consumer reads on for the main lane. A second reader goes back for the lanes that are free
to move, in order of offset. A lane that has caught up joins the main lane again.

The checkpoint holds the cursors and the main lane's position, so a new owner serves the main lane at
once. If the cursors do not fit in Kafka's commit metadata, the last ones that did fit stay committed,
and a new owner reads again from those. That takes longer and loses nothing, as both stages are idempotent.
"""
