"""Resolving a scope's references to entities. Where two readings are possible, nothing is merged.

- One name with relations that exclude each other ("my sister Ana", "my colleague Ana") is two entities.
- A first name joins a person's full name only if no other full name fits as well.
- "My sister" joins a name only if the speaker has named exactly one sister.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import sqrt

from msgspec.structs import asdict

from afterword.memory import Memory, ScoredMemory
from afterword.views.records import EntityKind
from afterword_core.views import vocabulary as english
from afterword_core.views.names import MAX_NAME_WORDS, Passage, Reference, Usage, references
from afterword_core.views.words import Key, key_of

MAX_ENTITIES_PER_MEMORY = 8
_MAX_UNSPACED_NAMES = 200

SEEDS = 3
_PULL = 0.8
"""How far a linked memory's score moves towards its seed's, one of the top results. With more links it is less."""
_UNFOUND = 1.0
"""A memory that the search did not find starts this far below the last result."""

_Identity = tuple[Key, str]
"""A name and its group in `CIRCLES`, which tells namesakes apart. For an unnamed relative, subject and relation."""


@dataclass(eq=False)
class Node:
    identity: _Identity
    spellings: Counter[str] = field(default_factory=Counter)
    kinds: Counter[EntityKind] = field(default_factory=Counter)
    relations: set[tuple[str, str]] = field(default_factory=set)
    """Pairs of a speaker and what this entity is to them, such as a sister."""
    speaks: bool = False
    memories: list[Memory] = field(default_factory=list)

    @property
    def kind(self) -> EntityKind:
        return min(self.kinds, key=lambda kind: (kind == "thing", -self.kinds[kind], kind))

    @property
    def circles(self) -> set[str]:
        return {_circle(relation) for _, relation in self.relations}

    def note(self, reference: Reference, subject: str) -> None:
        self.spellings.update([reference.spelling] if reference.spelling else [])
        self.kinds[reference.kind] += 1
        self.relations.update([(subject, reference.relation)] if reference.relation else [])
        self.speaks |= reference.speaks


def resolve(memories: Sequence[Memory]) -> list[Node]:
    """The entities of one scope's memories, the most mentioned first, each with its memories in the given order.

    A recap has no part in them, since it may hold the assistant's words.
    """
    passages = [Passage(memory) for memory in memories if not memory.recap]
    usage = Usage(passages)
    read = {passage.memory.id: references(passage, usage) for passage in passages}
    found = [
        (each, _upheld(read[each.memory.id], read.get(each.memory.superseded_by or "", [])))
        for each in passages
    ]
    directory = _Directory(found, usage)
    nodes: dict[Node, None] = {}
    for passage, own in found:
        for node in directory.concerned(passage, own)[:MAX_ENTITIES_PER_MEMORY]:
            node.memories.append(passage.memory)
            nodes[node] = None
    return sorted(nodes, key=lambda node: (-len(node.memories), node.identity))


def _upheld(old: list[Reference], new: Sequence[Reference]) -> list[Reference]:
    """Without the relations that the next version gives to another name, or changes for the same name."""
    stated = {(each.key[0], each.relation) for each in new if each.key and each.relation}

    def is_overruled(name: str, relation: str) -> bool:
        return (name, relation) not in stated and any(name == who or relation == what for who, what in stated)

    overruled = {each.relation for each in old if each.key and is_overruled(each.key[0], each.relation)}
    return [
        each._replace(relation="") if each.relation in overruled else each
        for each in old
        if each.key or each.relation not in overruled
    ]


def _circle(relation: str) -> str:
    return english.CIRCLES.get(relation, relation)


class _Directory:
    def __init__(self, found: Sequence[tuple[Passage, list[Reference]]], usage: Usage) -> None:
        self._usage = usage
        named = [(passage.memory.subject, each) for passage, own in found for each in own if each.key]
        self._circles: dict[Key, set[str]] = defaultdict(set)
        for _, each in named:
            self._circles[each.key].update([_circle(each.relation)] if each.relation else [])
        self._nodes: dict[_Identity, Node] = {}
        for subject, each in named:
            self._node(self._identity(each)).note(each, subject)
        self._join_first_names()
        self._relatives: dict[tuple[str, str], set[Node]] = defaultdict(set)
        for node in self._nodes.values():
            for relation in node.relations:
                self._relatives[relation].add(node)
        self._first_words = {key[0] for key in self._circles}
        unspaced = (each for _, each in named if _is_unspaced(each.spelling))
        self._unspaced = list(dict.fromkeys(unspaced))[:_MAX_UNSPACED_NAMES]

    def concerned(self, passage: Passage, own: Sequence[Reference]) -> list[Node]:
        named = [each for each in own if each.key]
        # A memory that says which Ana it means does not also concern the one who could be either.
        exact = {each.key for each in named if each.relation}
        nodes = [
            self._nodes[self._identity(each)] for each in named if each.relation or each.key not in exact
        ]
        nodes += self._spelled_otherwise(passage, {word for each in named for word in each.key})
        explained = {each.relation for each in named}
        for each in own:
            if not each.key and each.relation not in explained:
                nodes += self._relative(passage, each)
        return list(dict.fromkeys(nodes))

    def _identity(self, reference: Reference) -> _Identity:
        return reference.key, _circle(reference.relation) if len(self._circles[reference.key]) > 1 else ""

    def _node(self, identity: _Identity) -> Node:
        if identity not in self._nodes:
            self._nodes[identity] = Node(identity)
        return self._nodes[identity]

    def _join_first_names(self) -> None:
        full_names: dict[Key, list[Node]] = defaultdict(list)
        for (key, _), node in self._nodes.items():
            if len(key) > 1 and node.kind == "person":
                full_names[key[:1]].append(node)
        joins = [
            (short, full)
            for (key, circle), short in self._nodes.items()
            if (circle or len(self._circles[key]) < 2) and (full := _only_fit(short, full_names.get(key, [])))
        ]
        claims = Counter(full for _, full in joins)
        for short, full in joins:
            if claims[full] == 1:
                full.spellings += short.spellings
                full.relations |= short.relations
                self._nodes[short.identity] = full

    def _spelled_otherwise(self, passage: Passage, taken: set[str]) -> Iterator[Node]:
        """Names known from other memories, here in lower case or in a script without spaces."""
        words = passage.text
        for at, word in enumerate(words):
            if word.key not in self._first_words or word.key in taken:
                continue
            ordinary = self._usage.is_ordinary(word.key) or word.key in english.MONTH_NAMES
            least = 2 if ordinary or (at and words[at - 1].key in english.DETERMINERS) else 1
            for size in range(min(MAX_NAME_WORDS, len(words) - at), least - 1, -1):
                if node := self._nodes.get((key := key_of(words[at : at + size]), "")):
                    taken.update(key)
                    yield node
                    break
        text = passage.memory.text
        yield from (self._nodes[self._identity(each)] for each in self._unspaced if each.spelling in text)

    def _relative(self, passage: Passage, reference: Reference) -> list[Node]:
        subject, relation = passage.memory.subject, reference.relation
        known = self._relatives[subject, relation]
        if relation in english.SEVERAL or len(known) > 1:
            return []
        if known:
            return list(known)
        node = self._node(((), f"{subject}\n{relation}"))
        node.note(reference, subject)
        return [node]


def _only_fit(short: Node, full_names: Sequence[Node]) -> Node | None:
    if short.kind not in ("person", "thing"):
        return None
    circles = short.circles
    fits = [
        full for full in full_names if (full.speaks or not short.speaks) and len(circles | full.circles) < 2
    ]
    fits = [full for full in fits if circles & full.circles] or fits
    return fits[0] if len(fits) == 1 else None


def _is_unspaced(name: str) -> bool:
    """Thai, Lao and the scripts of East Asia join a name to the words around it."""
    return len(name) > 1 and ("\u0e00" <= name[0] <= "\u0eff" or name[0] >= "\u3040")


def follow(found: Sequence[ScoredMemory], memories: Sequence[Memory]) -> list[ScoredMemory]:
    """One hop, from the best results of a search to the other memories of the entities that they name.

    `found` is best first, and `memories` are all that may be returned. None outranks its seed.
    """
    if not found:
        return []
    own, least = {each.id: each.score for each in found}, found[-1].score - _UNFOUND
    results = {each.id: each for each in found}
    # Everything that a speaker says is linked to them, so that link says nothing.
    for node in (node for node in resolve(memories) if not node.speaks and len(node.memories) > 1):
        ids = {memory.id for memory in node.memories}
        seed = next((each for each in found[:SEEDS] if each.id in ids), None)
        if seed is None:
            continue
        for memory in node.memories:
            start = own.get(memory.id, least)
            score = round(start + (seed.score - start) * _PULL / sqrt(len(ids) - 1), 4)
            if memory.id not in results or score > results[memory.id].score:
                results[memory.id] = ScoredMemory(**asdict(memory), score=score)
    return sorted(results.values(), key=lambda each: (-each.score, each.id))
