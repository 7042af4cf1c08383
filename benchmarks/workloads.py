"""Traffic of any size, made from Memora's dialogues."""

import gzip
import itertools
import json
import zlib
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from random import Random

import msgspec

from afterword_streams.log.protocol import Outgoing

START = datetime(2025, 6, 1, tzinfo=UTC)
TURN_SECONDS = 10
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aiou"]


def read_dialogues(folder):
    """Each is a list of (role, content)."""
    sessions = defaultdict(list)
    with gzip.open(folder / "monthly.events.jsonl.gz") as file:
        for event in map(json.loads, file):
            if "content" in event:
                sessions[event["user_id"], event["session_id"]].append((event["role"], event["content"]))
    return list(sessions.values())


def made_up_words(random, count):
    return " ".join("".join(random.choices(_SYLLABLES, k=3)) for _ in range(count))


def with_facts(dialogues, count):
    """`count` dialogues, each ending in a fact of its own that the scripted model extracts."""
    random = Random(0)
    return [[*each, ("user", f"I keep {made_up_words(random, 3)}.")] for each in repeated(dialogues, count)]


def repeated(dialogues, count):
    return list(itertools.islice(itertools.cycle(dialogues), count))


def turn(session, position, role, content, sessions_per_user=1):
    return _event(session, position, sessions_per_user) | {
        "turn_id": f"turn-{session}-{position}",
        "role": role,
        "content": content,
    }


def traffic(dialogues, sessions_per_user=1, first=0):
    """Events in order of time. A session starts each second, so many are open at once, and each is closed."""
    events = []
    for session, dialogue in enumerate(dialogues, first):
        events += [turn(session, at, *said, sessions_per_user) for at, said in enumerate(dialogue)]
        events.append(_event(session, len(dialogue), sessions_per_user) | {"type": "close"})
    return sorted(events, key=lambda event: event["timestamp"])


def _event(session, position, sessions_per_user):
    return {
        "tenant_id": "bench",
        "user_id": f"user-{session // sessions_per_user:08}",
        "session_id": f"session-{session:08}",
        "timestamp": START + timedelta(seconds=session + position * TURN_SECONDS),
    }


def write(path, events):
    path.write_bytes(msgspec.json.Encoder().encode_lines(events))
    return path


async def produce(log, topic, events, partitions=1):
    """Keyed by user, as a platform might."""
    keyed = [(each["user_id"].encode(), msgspec.json.encode(each)) for each in events]
    await log.append(topic, [Outgoing(zlib.crc32(key) % partitions, key, value) for key, value in keyed])
