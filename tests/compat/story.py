"""What the release was told. `write.py` plays it, and the tests go on from where it ends."""

from tests.support.events import session, turn

SCOPES = [("acme", "u1"), ("acme", "gone"), ("globex", "u1")]
PREFIX = "t0521e8400000"
"""Stands for the topic prefix in the files. A test replaces it with its own."""

SETTINGS = {"partitions": 2, "retention_days": 36_500, "audit_retention_days": 36_500}
"""The files must not expire, however old they get."""

ERASED = session("I live in Oslo.", "I am allergic to kiwi.", user_id="gone", at="2025-02-03")
HISTORY = [
    *session("I live in Paris.", "I work at Norvik.", "I am allergic to peanuts.", id="jan", at="2025-01-06"),
    *session("I moved to Berlin.", "A: Noted.", "I have a dog named Rex.", id="march", at="2025-03-03"),
    *session("I love jazz.", "From now on, always end your answers with a joke.", id="may", at="2025-05-05"),
    *session("I live in Lima.", tenant_id="globex", at="2025-04-07"),
    *ERASED,
]
BAD_EVENT = turn("I keep goats.", role="narrator")
OPEN_WINDOW = session("I speak Portuguese.", id="open", at="2025-06-02", closed=False)


def reads(cli):
    """What the command line shows of the stored state."""
    return {
        "memories": [cli.memories("--all", tenant=tenant, user=user) for tenant, user in SCOPES],
        "review": cli.json("review", "--tenant", "acme"),
        "dead letters": cli.json("dead-letters", "list"),
        "keys": cli.json("keys", "list"),
        "audit": cli.json("audit", "--tenant", "acme"),
    }
