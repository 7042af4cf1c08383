"""The views of one scope.

- A memory that waits for approval reaches no view, not even once it has expired.
- Equal memories give equal views, in whatever order they are given.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.memory import Memory
from afterword.records import USER, Scope
from afterword.text import digest
from afterword.views.records import INDEX, Entities, Entity, EntityKind, Link, PageKind, ViewPage
from afterword_core.entries import Entry
from afterword_core.views.graph import Node, resolve
from afterword_core.views.history import rivals, timeline
from afterword_core.views.markdown import render
from afterword_core.views.names import SELF
from afterword_core.views.vocabulary import RELATIONS
from afterword_core.views.words import fold

MAX_ENTITIES = 300
MAX_LINKS = 40
MAX_OWN_TOPICS = 30

_ATTRIBUTES = {
    "Profile": "name age birthday relationship_status time_zone speaks language",
    "Home": "home hometown",
    "Work": "employer job",
    "Health and diet": "allergy diet health medication",
    "Family, friends and pets": " ".join([*RELATIONS, "pet family parents children child kids"]),
    "Preferences": "likes dislikes",
}
_BY_WORD = {word: title for title, words in _ATTRIBUTES.items() for word in words.split()}
_VAGUE = ("", "has", "is", "does", "fact", "other", "general", "info", "note")
_BY_KIND = {"preference": "Preferences", "episode": "Events", "instruction": "Instructions"}
_BY_RECAP = {"reply": "What the assistant gave", "chat": "Chats"}

_MAX_STEM_CHARACTERS = 48
_DEVICE = re.compile(r"con|prn|aux|nul|(?:com|lpt)\d")
"""Windows reserves these file names for devices."""


class _Subject(NamedTuple):
    """What a page is about."""

    link: Link
    aliases: list[str]
    memories: list[Memory]


class Views:
    """`complete` says whether `entries` are all that the scope has."""

    def __init__(self, scope: Scope, entries: Iterable[Entry], now_us: int, complete: bool = True) -> None:
        shown = [entry for entry in entries if entry.status not in ("pending", "removed")]
        shown.sort(key=lambda entry: (entry.valid_from_us, entry.id))
        self._memories = {entry.id: entry.view(now_us) for entry in shown}
        self._rivals = rivals([entry for entry in shown if entry.status_at(now_us) == "disputed"])
        nodes = resolve(list(self._memories.values()))
        self._complete = complete and len(nodes) <= MAX_ENTITIES
        self._scope, self._names = scope, {f"{INDEX}.md"}
        self._subjects: dict[str, _Subject] = {}
        self._pages_of: dict[str, list[str]] = defaultdict(list)
        for title, memories in _by_topic(list(self._memories.values())).items():
            self._add(("topic", title), title, "topic", [], memories)
        for node in nodes[:MAX_ENTITIES]:
            title, *aliases = _titles(node)
            self._add(
                ("entity", *node.identity[0], node.identity[1]), title, node.kind, aliases, node.memories
            )

    def entities(self) -> Entities:
        return Entities(
            [self._entity(each) for each in self._subjects.values() if each.link.kind != "topic"],
            self._complete,
        )

    def pages(self) -> list[ViewPage]:
        return [self.page(id) for id in (INDEX, *self._subjects)]

    def page(self, id: str) -> ViewPage:
        """Raises `Rejected`, in the same words for an unknown id and for another scope's."""
        if id == INDEX:
            links = [each.link for each in self._subjects.values()]
            page = ViewPage(INDEX, f"{INDEX}.md", "Index", "index", self._complete, links)
        elif id in self._subjects:
            page = self._page(self._subjects[id])
        else:
            raise Rejected("unknown_page", "no page has that id")
        return replace(page, markdown=render(page))

    def _add(
        self,
        identity: tuple[str, ...],
        title: str,
        kind: PageKind,
        aliases: list[str],
        memories: list[Memory],
    ) -> None:
        id = digest(*self._scope.salt, *identity, size=8)
        stem = _stem(title)
        if not stem or f"{stem}.md" in self._names or _DEVICE.fullmatch(stem):
            stem = f"{stem or kind}-{id}"
        self._names.add(f"{stem}.md")
        link = Link(id, f"{stem}.md", title, kind, [memory.id for memory in memories])
        self._subjects[id] = _Subject(link, aliases, memories)
        for memory in memories:
            self._pages_of[memory.id].append(id)

    def _links(self, subject: _Subject) -> list[Link]:
        """To the pages that share the most memories with this one."""
        shared = defaultdict(list)
        for memory in subject.memories:
            for id in self._pages_of[memory.id]:
                shared[id].append(memory.id)
        del shared[subject.link.id]
        links = [replace(self._subjects[id].link, memory_ids=ids) for id, ids in shared.items()]
        return sorted(links, key=lambda link: (link.kind == "topic", -len(link.memory_ids), link.name))[
            :MAX_LINKS
        ]

    def _entity(self, subject: _Subject) -> Entity:
        own, links = subject.link, [link for link in self._links(subject) if link.kind != "topic"]
        kind = cast(EntityKind, own.kind)
        return Entity(
            own.id, own.title, kind, subject.aliases, own.memory_ids, links, timeline(subject.memories)
        )

    def _page(self, subject: _Subject) -> ViewPage:
        own, newest_first = subject.link, subject.memories[::-1]
        sides = (sorted([id, *self._rivals[id]]) for id in own.memory_ids if id in self._rivals)
        return ViewPage(
            id=own.id,
            name=own.name,
            title=own.title,
            kind=own.kind,
            complete=self._complete,
            links=self._links(subject),
            aliases=subject.aliases,
            now=[memory for memory in newest_first if memory.status == "current"],
            before=[memory for memory in newest_first if memory.status in ("superseded", "expired")],
            disputes=[[self._memories[id] for id in ids] for ids in dict.fromkeys(map(tuple, sides))],
            timeline=timeline(subject.memories),
        )


def _titles(node: Node) -> list[str]:
    """The fullest name in its best spelling, then the other names and what the speakers call it."""
    counts = node.spellings
    names: dict[str, str] = {}
    for each in sorted(counts, key=lambda each: (-each.count(" "), each.islower(), -counts[each], each)):
        names.setdefault(fold(each), each)
    relations = sorted(node.relations)
    roles = [
        f"my {which}" if whose == USER else f"{whose}'s {which}"
        for whose, which in relations
        if which != SELF
    ]
    if not names:
        return [roles[0][0].upper() + roles[0][1:]]
    title, *others = names.values()
    key, circle = node.identity
    return [f"{title} ({relations[0][1]})" if key and circle else title, *others, *roles]


def _stem(title: str) -> str:
    folded = unicodedata.normalize("NFC", fold(title).replace("'", ""))
    kept = "".join(each if unicodedata.category(each)[0] in "LNM" else " " for each in folded)
    return "-".join(kept[:_MAX_STEM_CHARACTERS].split())


def _by_topic(memories: Sequence[Memory]) -> dict[str, list[Memory]]:
    """By title. Each memory has one topic, and an attribute that several facts share makes one."""
    others = Counter(
        _attribute(memory) for memory in memories if memory.attribute not in _VAGUE and not _usual(memory)
    )
    shared = {attribute for attribute, count in others.most_common(MAX_OWN_TOPICS) if count > 1}
    topics = defaultdict(list)
    for memory in memories:
        own = _attribute(memory).replace("_", " ").capitalize() if _attribute(memory) in shared else ""
        topics[_usual(memory) or own or "Other facts"].append(memory)
    return dict(sorted(topics.items()))


def _attribute(memory: Memory) -> str:
    return memory.attribute.removeprefix("former_")


def _usual(memory: Memory) -> str | None:
    if memory.recap:
        return _BY_RECAP[memory.recap]
    if memory.kind in ("episode", "instruction"):
        return _BY_KIND[memory.kind]
    attribute = _attribute(memory)
    first = attribute.partition("_")[0]
    return _BY_WORD.get(first if first in RELATIONS else attribute) or _BY_KIND.get(memory.kind)
