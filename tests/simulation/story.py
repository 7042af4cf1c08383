"""What is published in a run, and what would have been if the final text were all that was ever said."""

from datetime import timedelta
from functools import cache
from random import Random
from typing import NamedTuple

from afterword.records import Scope
from afterword.times import SECOND, to_datetime
from afterword_streams.ledger.standing import STREAM_PAUSE_US
from tests.simulation.services import EPOCH_US, PARTITIONS
from tests.simulation.stalls import NEIGHBOUR, STALLED

START_US = EPOCH_US - 1000 * SECOND
ERASED, FORGOTTEN = Scope("acme", "erased"), "locker=quillfern"
GUEST, ACCOUNT = "guest", "u1"
RESENT, REWORDED = "sim_resent", "sim_reworded"
"""Fields that mark an event for the checks. Afterword does not read them."""
TOWNS = "Paris", "Berlin", "Porto"
_LINES = [
    *(f"home={town}" for town in TOWNS),
    *("not home=Paris", "pet=cat", "not pet=cat", "hello", "a long turn with nothing in it " * 2),
]
# Two sessions name one hobby differently, which only the arbiter can settle. A merge asks no arbiter.
_HOBBIES = ["hobby_{}=bees"] * 2
EXCHANGE = "opening", "question", "answer"
_QUESTIONS = "ask home", "ask birthplace", "ask destination"


class Sent(NamedTuple):
    pause: float
    partition: int
    event: dict


def _at(seconds):
    return to_datetime(START_US + int(seconds * SECOND))


def turns_of(event):
    """The turns that an event holds, each with all its fields."""
    if "messages" in event:
        return [
            {name: each for name, each in event.items() if name != "messages"} | m for m in event["messages"]
        ]
    return [event] if "role" in event and "type" not in event else []


def _lines(user):
    return _LINES if user == GUEST else _LINES + _HOBBIES


def _chat(random):
    """Event times are out of order, and some events are sent twice."""
    events, times = [], random.sample(range(1, 200), 60)

    def add(user, **fields):
        tenant = STALLED.tenant_id if user == STALLED.user_id else "acme"
        events.append({"tenant_id": tenant, "user_id": user, "timestamp": _at(times.pop() / 100)} | fields)

    add("u0", session_id="s0", turn_id="secret", role="user", content=FORGOTTEN)
    for number in range(20):
        user = random.choice(["u0", ACCOUNT, GUEST, "u4", ERASED.user_id])
        session = random.choice(["s0", "s1"])
        where = {"session_id": session} | ({"memory_namespace": "work"} if random.random() < 0.25 else {})
        where |= {"memory": False} if random.random() < 0.1 else {}
        content = random.choice(_lines(user)).format(session)
        add(user, turn_id=f"t{number}", role="user", content=content, **where)
        if random.random() < 0.2:
            events.append(random.choice(events))
        if random.random() < 0.25:
            add(user, type=random.choice(["close", "flush"]), session_id=session)
    opening = {"turn_id": "opening", "role": "user", "content": "hello"}
    question = {"turn_id": "question", "role": "assistant", "content": random.choice(_QUESTIONS)}
    answer = {"turn_id": "answer", "role": "user", "content": random.choice(TOWNS)}
    add(random.choice([ACCOUNT, GUEST]), session_id="s1", messages=[opening, question, answer])
    events.insert(random.randrange(len(events)), events.pop())
    erase = {"tenant_id": "acme", "user_id": ERASED.user_id, "type": "erase", "timestamp": _at(10)}
    events.insert(random.randrange(len(events)), erase)
    add(NEIGHBOUR.user_id, session_id="s0", turn_id="last", role="user", content="pet=dog")
    add(ACCOUNT, type="remember", content="I live in Oslo.")
    return events


def _amendment(random, turn, seconds):
    """It names its turn's namespace only now and then."""
    names = ["tenant_id", "user_id", "session_id", "turn_id", *["memory_namespace"] * (random.random() < 0.5)]
    event = {name: turn[name] for name in names if name in turn} | {"timestamp": _at(seconds)}
    if (chance := random.random()) < 0.1 and (turn["user_id"], turn["session_id"]) != ("u0", "s0"):
        return {name: each for name, each in event.items() if name != "turn_id"} | {"type": "delete"}
    if chance < 0.35:
        return event | {"type": "delete"}
    texts = {"question": _QUESTIONS, "answer": TOWNS}.get(turn["turn_id"]) or _lines(turn["user_id"])
    return event | {
        "type": "edit",
        "role": turn["role"],
        "content": random.choice(texts).format(turn["session_id"]),
    }


@cache
def story(number):
    """Edits, deletes and the merge are put anywhere, and on any partition, so they often overtake their turns."""
    random = Random(number)
    events = _chat(random)
    sent = [Sent(0, len(each["user_id"] + each.get("session_id", "")) % PARTITIONS, each) for each in events]
    turns = [turn for each in events for turn in turns_of(each) if turn["turn_id"] not in ("secret", "last")]
    targets = random.sample(turns, 3) + [each for each in turns if each["turn_id"] in EXCHANGE]
    merge = {"tenant_id": "acme", "user_id": ACCOUNT, "type": "merge", "from_user_id": GUEST}
    merged = Sent(0, random.randrange(PARTITIONS), merge)
    sent.insert(random.randrange(len(sent)), merged)
    for hundredths in random.sample(range(200, 900, 2), 6):
        event = _amendment(random, random.choice(targets), hundredths / 100)
        if event["user_id"] in (GUEST, ACCOUNT) and "turn_id" in event and random.random() < 0.4:
            event["user_id"] = _other_id(event)
        partition = random.randrange(PARTITIONS)
        for _ in range(1 + (random.random() < 0.15)):
            sent.insert(random.randint(0, len(sent)), Sent(0, partition, event))
    plain = [each for each in sent if "role" in each.event and "type" not in each.event]
    for first in (each for each in plain if each.event["turn_id"] not in ("secret", "last")):
        if random.random() < (0.2 if first.event not in targets and "memory" not in first.event else 0.8):
            _resend(random, sent, first, merged)
    # What is sent before the merge is sent at an earlier time.
    return [each._replace(pause=random.choice([0, 0, 0.02, 0.3]) + 0.002 * (each is merged)) for each in sent]


def _resend(random, sent, first, merged):
    """Later, and without its `memory` flag: in an undated history, with a new text, or under the other id."""
    turn = {name: each for name, each in first.event.items() if name != "memory"}
    after, partition, chance = sent.index(first), first.partition, random.random()
    if turn["user_id"] in (GUEST, ACCOUNT) and chance < 0.5:
        after, partition = max(after, sent.index(merged)), merged.partition
        turn["user_id"] = _other_id(turn)
    elif chance < 0.7:
        message = {name: turn.pop(name) for name in ("turn_id", "role", "content")}
        turn = {name: each for name, each in turn.items() if name != "timestamp"} | {"messages": [message]}
    else:
        at = _at(random.randrange(201, 900, 2) / 100)
        if turn["content"].endswith(" "):  # What follows such a text at once is a delta of a stream.
            at = max(at, turn["timestamp"] + timedelta(microseconds=STREAM_PAUSE_US + 1000))
        turn |= {"content": f"pet=newt{len(sent)}", "timestamp": at, REWORDED: True}
    sent.insert(random.randint(after + 1, len(sent)), Sent(0, partition, turn | {RESENT: True}))


def _other_id(event):
    return GUEST if event["user_id"] == ACCOUNT else ACCOUNT


def person(event):
    return ACCOUNT if event["user_id"] == GUEST else event["user_id"]


def finally_said(turn, events):
    """None if it is as if never said."""
    own = _changes(turn, events)
    if "memory" in turn or any(each.get("type") == "delete" for each in own):
        return None
    last = max([turn, *own], key=lambda each: each["timestamp"])
    if turn["turn_id"] == "question":
        to_opening = _changes(turn | {"turn_id": "opening"}, events)
        if any(each["type"] == "delete" or each["timestamp"] > last["timestamp"] for each in to_opening):
            return None
    return turn | {"user_id": person(turn), "content": last["content"]}


def _changes(turn, events):
    """Before the merge, a guest's delete of a session does not reach the account's session of that name."""
    merged_at = next(at for at, each in enumerate(events) if each.get("type") == "merge")
    return [
        each
        for at, each in enumerate(events)
        if (each.get("type") in ("edit", "delete") or REWORDED in each)
        and (person(each), each["session_id"]) == (person(turn), turn["session_id"])
        and each.get("memory_namespace") in (None, turn.get("memory_namespace"))
        and each.get("turn_id") in (None, turn["turn_id"])
        and ("turn_id" in each or at > merged_at or each["user_id"] in (ACCOUNT, turn["user_id"]))
    ]


def as_finally_said(sent):
    """With no edit, delete, opt-out, merge or resent turn."""
    events, plain = [each.event for each in sent], []
    for each in (each for each in sent if RESENT not in each.event):
        if turns := turns_of(each.event):
            finals = filter(None, (finally_said(turn, events) for turn in turns))
            plain += (each._replace(pause=0, event=turn) for turn in finals)
        elif each.event["type"] not in ("edit", "delete", "merge"):
            plain.append(each._replace(pause=0))
    return plain
