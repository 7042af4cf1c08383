"""Building a new generation beside the live one, of all tenants or of one.

A replay runs the real stages on the new generation's topics (`stages.py`). Its consolidator starts from the live
memories, less those whose turns were extracted again, and `catching_up.py` says when it has come far enough. A tenant
that waits holds up no replay: `waiting.py` gives it the memories that it has, and leaves it its backlog.

A generation of all tenants goes live by one record of `control`. A generation of one tenant is a *trial*, and never
goes live. It is either a *candidate*, or the *copy* of the tenant's memories that a promotion keeps for its rollback.
Its stages see only that tenant's records (`one_tenant.py`). `promotion.py` has the live consolidator write the
difference, and changes the tenant's policy with it (`policy.py`). Workers apply commands and erasures to a trial as
to any generation that is kept, and receipts name it.
"""
