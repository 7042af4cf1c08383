"""A story in which one of the two sessions is a group's chat."""

from tests.simulation.story import ACCOUNT, ERASED, GUEST, RESENT, turns_of

GROUP, SESSION = "team", "s1"


def in_group(sent, random):
    """Its turns become the group's, and one member tries to delete the others'."""
    merged_at = next(at for at, each in enumerate(sent) if each.event.get("type") == "merge")
    turns = [
        t for each in sent for t in turns_of(each.event) if t["session_id"] == SESSION and RESENT not in t
    ]
    authors = {turn["turn_id"]: turn["user_id"] for turn in turns}
    told = []
    for at, each in enumerate(sent):
        event = each.event
        if event.get("session_id") == SESSION:
            event = event | {"memory_group": GROUP}
            # Until the merge they are two members, and neither reaches the other's turns.
            if event["user_id"] in (GUEST, ACCOUNT) and event.get("type") in ("edit", "delete"):
                if "turn_id" not in event:
                    event["user_id"] = ACCOUNT
                elif at < merged_at or each.partition != sent[merged_at].partition:
                    event["user_id"] = authors[event["turn_id"]]
            # Whether the assistant's question goes with an erased member depends on which of them came first.
            if event["user_id"] == ERASED.user_id:
                event["session_id"] = "apart"
        told.append(each._replace(event=event))
    for turn in random.sample(turns, 2):
        where = {name: turn[name] for name in ("tenant_id", "session_id", "turn_id", "timestamp")}
        meddling = where | {"type": "delete", "user_id": "meddler", "memory_group": GROUP}
        told.insert(random.randint(0, len(told)), random.choice(told)._replace(event=meddling))
    return told
