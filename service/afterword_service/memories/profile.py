"""A user's profile: the values that their attributes have now. It is a view of their memories, and is not stored."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain, pairwise

from afterword.memory import Profile, ProfileValue
from afterword.policy import Policy
from afterword.records import USER, Scope
from afterword.text import normalise
from afterword_core.entries import Entry
from afterword_core.labels import HEALTH_ATTRIBUTES
from afterword_core.rules.keys import exact
from afterword_core.style import STYLES
from afterword_service.memories.reading import held
from afterword_sinks.qdrant.filters import SERVED, visible
from afterword_sinks.qdrant.store import ScopedStore

_IN_EVERY_PROFILE = (*HEALTH_ATTRIBUTES, *STYLES)
"""Beside the attributes that have one value, and those that are declared or stated outright."""


async def read_profile(
    store: ScopedStore,
    scope: Scope,
    policy: Policy,
    now_us: int,
    attributes: Collection[str] = (),
    member: str = "",
) -> Profile:
    """Only these `attributes`, if any are given. Of a group it takes what `member` said, or else the backend."""
    entries, _ = await held(store, scope, visible(SERVED, now_us, ("fact", "preference"), None))
    entries = [each for each in entries if not each.scope.group or each.user_id == member]
    names, known = (
        _own_names([each for each in entries if not each.scope.group], scope),
        {*policy.profile, *policy.one_value_attributes, *_IN_EVERY_PROFILE},
    )
    by_attribute: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda each: (each.last.said_us, each.id), reverse=True):
        is_field = entry.attribute in known or any(each.profiled == "outright" for each in entry.claims)
        holds = entry.value and (entry.scope.group or entry.subject in names) and not entry.claims[0].retracts
        if is_field and holds and (not attributes or entry.attribute in attributes):
            by_attribute[entry.attribute].append(entry)
    return {name: _values(by_attribute[name], policy, now_us) for name in sorted(by_attribute)}


def _own_names(entries: Sequence[Entry], scope: Scope) -> set[str]:
    """The subjects that are the user: a lone speaker, whether called Ana or Ana Silva.

    Of several speakers any may be someone else, and so may one who is named in a chat where the user is not.
    """
    sessions: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        sessions[entry.subject].update(filter(None, (each.evidence.session_id for each in entry.claims)))
    own = {USER, scope.user_id}
    own_sessions = {each for name in own for each in sessions.pop(name, ())}
    words = sorted((set(normalise(name).split()) for name in sessions), key=len)
    one_person = all(shorter and shorter <= longer for shorter, longer in pairwise(words))
    chats = list(chain(own_sessions, *sessions.values()))
    return own | sessions.keys() if one_person and len(chats) == len(set(chats)) else own


def _values(newest_first: Sequence[Entry], policy: Policy, now_us: int) -> list[ProfileValue]:
    """A field with one value can have several memories: of two namespaces, or from before it was declared."""
    newest = newest_first[0]
    if policy.has_one_value(newest.attribute):
        if newest.status == "disputed":
            newest_first = [each for each in newest_first if each.status == "disputed"]
        elif newest.attribute in policy.profile or newest.claims[-1].profiled:
            newest_first = [newest]
    values: dict[str, ProfileValue] = {}
    for entry in newest_first:
        memory = entry.view(now_us)
        found = ProfileValue(
            entry.value, entry.id, memory.valid_from, memory.sources[-1], entry.status == "disputed"
        )
        values.setdefault(exact(entry.value), found)
    return list(values.values())
