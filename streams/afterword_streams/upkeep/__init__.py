"""Background upkeep: comparing, summarising and decaying a user's memories once they have been quiet for a while.

`stage.py` follows `memories` to learn which scopes are due, and `run.py` takes one of them through a few steps.
`planner.py` makes each step from the work that `rules/survey.py` lists. A step is a command that names the memories
it read, so the consolidator alone writes, and drops a step that is out of date. `journal.py` books each model call
against the tenant's daily budget before it is made. A process makes one such call at a time, outside
`MODEL_CONCURRENCY`, and work past the budget waits for the next day.
"""
