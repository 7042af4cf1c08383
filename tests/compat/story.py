"""What each release was told. `write.py` plays it, and the tests go on from where it ends."""

from tests.support.events import delete, edit, session, turn

FIRST, SECOND = RELEASES = "521e840", "2c071d9"
PREFIX = "t0521e8400000"
"""Stands for the topic prefix in the files. A test replaces it with its own."""

SETTINGS = {"partitions": 2, "retention_days": 36_500, "audit_retention_days": 36_500}
"""The files must not expire, however old they get."""

# Both releases. Jazz is then forgotten, Norvik corrected, and the user "gone" erased.
HISTORY = [
    *session("I live in Paris.", "I work at Norvik.", "I am allergic to peanuts.", id="jan", at="2025-01-06"),
    *session("I moved to Berlin.", "A: Noted.", "I have a dog named Rex.", id="march", at="2025-03-03"),
    *session("I love jazz.", "From now on, always end your answers with a joke.", id="may", at="2025-05-05"),
    *session("I live in Lima.", tenant_id="globex", at="2025-04-07"),
    *session("I live in Oslo.", "I am allergic to kiwi.", user_id="gone", at="2025-02-03"),
]
BAD_EVENT = turn("I keep goats.", role="narrator")
OPEN_WINDOW = session("I speak Portuguese.", id="open", at="2025-06-02", closed=False)

# The second release only. Sushi is then forgotten, the guest merged into Bo, and the namespace "sales" erased.
_BO = {"user_id": "bo"}
_SUPPORT = {"memory_namespace": "support", "memory_tags": {"channel": "web"}}
LATER_HISTORY = [
    *session("I have a cat named Milo.", "I love chess.", "I work at Fjordbank.", at="2025-01-13", **_BO),
    *session("I am allergic to latex.", id="private", at="2025-01-20", **_BO),
    *session("I live in Quito.", id="help", at="2025-02-10", **_SUPPORT, **_BO),
    *session("I live in Tunis.", id="offer", at="2025-02-17", memory_namespace="sales", **_BO),
    *session("I live in Porto.", "I love sushi.", id="visit", at="2025-03-10", user_id="guest"),
    *session("I love origami.", id="undated", user_id="gone"),
]
AMENDMENTS = [
    edit("t1", "I have a cat named Luna.", **_BO),
    delete("t2", **_BO),
    {"type": "delete", "tenant_id": "acme", "user_id": "bo", "session_id": "private"},
]
LATER_OPEN_WINDOW = [
    *session("I speak Danish.", "I love rowing.", id="open", at="2025-06-09", closed=False, **_BO),
    edit("t1", "I speak Finnish.", session_id="open", **_BO),
]
PAUSED = session("I live in Graz.", tenant_id="clinic", at="2025-06-16")

TAKEN_BACK = ["jazz", "oslo", "kiwi", "milo", "chess", "latex", "tunis", "sushi", "origami", "danish"]
UNFINISHED = ["portuguese", "finnish", "rowing"]

SCOPES = {FIRST: [("acme", "u1"), ("acme", "gone"), ("globex", "u1")]}
SCOPES[SECOND] = [*SCOPES[FIRST], ("acme", "bo"), ("acme", "guest")]
