"""Moving to another partition count, and back.

A *layout* is one partition count, with its own `commands` topic and its own stages. Whoever sends a command appends
it for every kept layout, the live one first. So a generation of another layout has never seen a command that the live
one lacks, and may be overwritten with the live one's memories. `mirror.py` does that, while traffic goes on.

To switch, the workers pause. `leftovers.py` sends all that the live stages have not finished to the other layout, whose
intake starts where the live one stopped. A last copy of the memories follows, and then the promotion.

Each stage writes its output before it moves its checkpoint, and the leftovers are read from the first stage to the
last. So whatever a late worker still does is done twice, and nothing is missed. But if a rollback brought that work
back unfinished, the old stages would skip it as done. A switch therefore starts again if a worker went on.
A switch that was cut short is done again from its start, since the other layout first skips all that its topics hold.
"""
