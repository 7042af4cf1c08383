"""Input events, briefly written. Scope and session have defaults, and any field can be given."""

import json
from datetime import datetime, timedelta

from afterword.errors import Rejected
from afterword_streams.intake.formats.decoding import decode_events

SCOPE = {"tenant_id": "acme", "user_id": "u1"}


def event(type, **fields):
    return SCOPE | {"type": type} | fields


def turn(content, **fields):
    """Content that starts with "A: " is the assistant's, and with "S: " the system's."""
    role = {"A: ": "assistant", "S: ": "system"}.get(content[:3], "user")
    return SCOPE | {"session_id": "s1", "role": role, "content": content[3 * (role != "user") :]} | fields


def edit(turn_id, content, **fields):
    return turn(content, type="edit", turn_id=turn_id, **fields)


def delete(turn_id=None, **fields):
    """With no turn, the session so far."""
    return event("delete", session_id="s1") | ({} if turn_id is None else {"turn_id": turn_id}) | fields


def session(*lines, id="s1", at=None, closed=True, **fields):
    """Turns a second apart from `at`, such as "2026-03-02", or with no time of their own."""
    events = [turn(line, session_id=id, turn_id=f"t{n}", **fields) for n, line in enumerate(lines, 1)]
    if at:
        for n, each in enumerate(events):
            each["timestamp"] = (datetime.fromisoformat(at) + timedelta(seconds=n)).isoformat()
    scope = {name: fields[name] for name in SCOPE if name in fields}
    return events + [event("close", session_id=id, **scope)] * closed


def write_events(path, *lines):
    """A JSON Lines file. Each argument is an event, a list of them, or a raw line."""
    flat = [each for line in lines for each in (line if isinstance(line, list) else [line])]
    path.write_text("".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in flat))
    return path


def decode_event(data):
    """The one event that the bytes hold. Raises `Rejected`."""
    found = decode_events(data or b"")
    if len(found) != 1:
        raise Rejected("not_an_object", "one event was expected")
    if isinstance(found[0], Rejected):
        raise found[0]
    return found[0]
