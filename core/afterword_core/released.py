"""Reading the records of earlier releases. They are converted as they are read, and nothing is migrated.

In version 1 of these formats every mention had one shape, with the arbiter's verdicts among its fields. Mentions
keep their ids and keys, so memories keep their ids, and the store finds old entries by the keys that they have.

The first release had no exact keys: a fact's own key was what is now its `kin`. A statement gets its exact keys
here. One that was forgotten has no words to make them from, so it and its forget go on matching by kin.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Assertion, Correction, Derived, Link, Mention, Statement, Tie
from afterword_core.rules.keys import IN_CHAT, TASTES, WORDED, fact_keys
from afterword_core.rules.mentions import link, offers

FORMATS = {f"{name}.v1": f"{name}.v2" for name in ("memory", "decided", "tended", "moved")}

T = TypeVar("T")
Fields = dict[str, Any]


def decode(current: Callable[[bytes], T], value: bytes) -> T:
    """A record in today's format or in a released one. Raises as `current` does."""
    try:
        return current(value)
    except msgspec.ValidationError as error:
        record = msgspec.json.decode(value)
        try:
            converted = upgraded(record)
        except (LookupError, TypeError, AttributeError):
            raise error from None
        return current(msgspec.json.encode(converted))


def upgraded(record: Fields) -> Fields:
    """A record of one of the `FORMATS`, in the format that followed it."""
    kind, scope = FORMATS[record["type"]], msgspec.convert(record["scope"], Scope)
    if kind == "decided.v2":
        mention, *links = _converted(scope, record["mention"])
        return record | {"type": kind, "mention": mention, "links": links}
    old, mentions = record.get("mentions", []), []
    for each in old:
        # On its way to an account, a mention has the keys of the id that it left last.
        left = each.get("merged_from") if kind == "moved.v2" else None
        mentions += _converted(replace(scope, user_id=left[-1]) if left else scope, each)
    record = record | {"type": kind, "mentions": sorted(mentions, key=lambda each: isinstance(each, Link))}
    if kind != "memory.v2":
        return record
    # A replay copies these keys, and the recaps that it makes must find what was forgotten.
    added = {
        key
        for each in mentions
        if not each.claim
        for key in offers(scope, each)
        if key.startswith((WORDED, IN_CHAT))
    }
    keys = sorted({*record["keys"], *added}) if added else record.get("keys", [])
    return record | {"keys": keys, "corrected": _was_corrected(record, old)}


def _was_corrected(entry: Fields, mentions: list[Fields]) -> bool:
    """A correction takes the id of the memory that it corrects."""
    if entry.get("status") != "superseded":
        return False
    own = {id for each in mentions for id in (each["id"], each.get("memory_id")) if id}
    return entry["id"] not in own or entry.get("superseded_by") in own


def _converted(scope: Scope, old: Fields) -> list[Mention]:
    """The mention, and then the verdicts that it carried."""
    act, facts = old["act"], old["facts"]
    new = old | {"basis": [_converted(scope, each)[0] for each in old.get("basis", ())]}
    if act == "approve":
        new["wording"] = facts[0]
    elif act == "forget":
        loose = [old.get("kin"), old.get("slot")] if "keys_version" in old else facts
        new["kins"] = list(filter(None, loose))
    elif act == "link":
        others = {"same": facts[1:], "replaces": old.get("rivals", []), "conflicts": old.get("doubts", [])}
        relation = next(filter(others.get, others), "")
        new |= {"relation": relation, "fact": facts[0], "other": others[relation][0]}
    elif act in ("assert", "retract", "correct"):
        new |= {
            "kin": old.get("kin") or facts[0],
            "ends": old.get("rivals", []),
            "replaces": old.get("rivals", []),
        }
        new["untraceable"] = "claim" not in old and "session" in old
        new["act"] = "derive" if new["basis"] else act
    mention: Mention = msgspec.convert(msgspec.to_builtins(new), Mention)
    if not isinstance(mention, Statement):
        return [mention]
    return [mention if "keys_version" in old else _with_exact_keys(scope, mention), *_verdicts(mention, old)]


def _verdicts(statement: Statement, old: Fields) -> list[Link]:
    fields: dict[str, Tie] = {"spares": "spares"}
    if isinstance(statement, Assertion | Derived):
        fields = {"rivals": "replaces", "doubts": "conflicts", "spares": "both"}
    elif isinstance(statement, Correction):
        fields = {"doubts": "conflicts"}
    return [
        link(statement, tie, key) for name, tie in fields.items() for key in dict.fromkeys(old.get(name, ()))
    ]


def _with_exact_keys(scope: Scope, statement: Statement) -> Statement:
    claim = statement.claim
    if (
        claim is None
        or claim.retracts
        or (isinstance(statement, Derived) and statement.retires_us is not None)
    ):
        return statement
    one_value = bool(statement.slot) and claim.attribute not in TASTES
    return replace(statement, facts=(*statement.facts, *fact_keys(scope, claim, one_value=one_value)))
