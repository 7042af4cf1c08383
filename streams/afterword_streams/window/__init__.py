"""The window stage gathers each session's turns and seals them into windows, the unit of one model call.

The cutting is done by a `Windower`, which is a pure function of one partition of `log`. Its clock is the time at
which the log appended each record, never the worker's, so a backlog is cut as live traffic would have been. On a
quiet partition nothing would move that clock, so this stage appends a tick when a window should be due.

Open windows live in memory only. The committed offset therefore stays at the oldest turn that is still in one. A new
owner first reads back which turns were sealed, then reads the log again from that offset, and cuts the same windows.
The checkpoint's `through` says how far the records were already counted, so that none is counted twice.

Taking text back changes no cut. The turn keeps its place in its window, and loses its text when the window is written.
`hearing.py` recognises a turn that comes again, and `editor.py` says where an edit's text goes.

A record that is damaged, or on which the code fails, becomes a dead letter, and its session goes on without it.
"""
