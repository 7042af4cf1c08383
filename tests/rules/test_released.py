"""Entries as the releases wrote them, whose mentions all had one shape."""

import msgspec
import pytest

from afterword_core.entries import Entry, mentions_in
from afterword_core.released import decode
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mentions_of
from tests.rules.history import POLICY, SCOPE, History, at_once, said


def old(claim, **fields):
    [made] = mentions_of(SCOPE, [claim], POLICY)
    return msgspec.to_builtins(made) | {"keys_version": 2} | fields


def read(*mentions, status="current", **fields):
    entry = {
        "type": "memory.v1",
        "id": mentions[0]["id"],
        "scope": SCOPE,
        "status": status,
        "mentions": mentions,
    }
    keys = [key for each in mentions for key in each["facts"]]
    return decode(msgspec.json.Decoder(Entry).decode, msgspec.json.encode(entry | {"keys": keys} | fields))


@pytest.mark.parametrize(
    ("field", "statuses"), [("rivals", ["superseded", "current"]), ("doubts", ["disputed"] * 2)]
)
def test_a_verdict_that_a_mention_carried_still_holds(field, statuses):
    ford = old(said(1, "Drives a Ford"))
    kia = old(said(2, "Drives a Kia"), **{field: ford["facts"]})
    entries = derive(SCOPE, mentions_in([read(ford), read(kia)]))
    assert [(each.id, each.status) for each in entries] == list(
        zip((ford["id"], kia["id"]), statuses, strict=True)
    )


def test_a_version_that_was_corrected_is_told_from_one_that_was_replaced():
    ford = old(said(1, "Drives a Ford"))
    assert read(ford, status="superseded", id="another", superseded_by=ford["id"]).corrected
    assert not read(ford, status="superseded", superseded_by="another").corrected


def test_a_recap_that_a_replay_makes_does_not_bring_back_what_a_release_forgot():
    forgotten = old(said(1, "Has lupus", turn="chat"))
    del forgotten["claim"]
    at_us = 2 * forgotten["said_us"]
    forget = {"id": "f", "act": "forget", "said_us": at_us, "sent_us": at_us, "facts": forgotten["facts"]}
    history = History()
    at_once(history.store.write([read(each, status="removed", version=0) for each in (forgotten, forget)]))
    for chat, text in ("chat", "Talked about an illness"), ("other", "Talked about bees"):
        recap = said(1.01, text, kind="episode", recap="chat", turn=chat)
        evidence = msgspec.structs.replace(recap.evidence, event_id=text)
        history.extract(msgspec.structs.replace(recap, evidence=evidence))
    assert history.texts() == ["Talked about bees"]


@pytest.mark.parametrize("value", [b'{"type":"memory.v1"}', b'{"type":"memory.v9"}', b"[]"])
def test_a_damaged_or_unknown_record_is_refused(value):
    with pytest.raises(msgspec.ValidationError):
        decode(msgspec.json.Decoder(Entry).decode, value)
