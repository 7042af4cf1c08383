"""Finding what one memory names, with no model.

A name comes from the memory's subject, value or text. A quote may mention things that the memory does not,
so it is used only to complete a name or a relative that was found there.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from afterword.memory import Memory
from afterword.records import USER
from afterword.views.records import EntityKind
from afterword_core.views import vocabulary as english
from afterword_core.views.words import Key, Word, key_of, split

MAX_NAME_WORDS, MAX_NAME_CHARACTERS = 6, 80
MAX_QUOTES, MAX_QUOTE_CHARACTERS = 2, 300

SELF = "self"
"""The relation of the name that a speaker gives as their own."""


class Reference(NamedTuple):
    """A name, a relative of the speaker ("my sister"), or both."""

    key: Key = ()
    spelling: str = ""
    kind: EntityKind = "thing"
    relation: str = ""
    speaks: bool = False


class Passage:
    """A memory's words."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.text = split(memory.text)
        quotes = dict.fromkeys(source.quote[:MAX_QUOTE_CHARACTERS] for source in memory.sources[:MAX_QUOTES])
        self.quotes = [split(quote) for quote in quotes if quote != memory.text]
        self.speaker = () if memory.subject == USER else key_of(split(memory.subject))


class Usage:
    """How often a scope writes each word with a capital inside a sentence, and in lower case."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        words = [word for each in passages for line in (each.text, *each.quotes) for word in line]
        self.capital = Counter(word.key for word in words if word.capital and not word.opens)
        self.capital.update(key for each in passages for key in each.speaker)
        self.lower = Counter(word.key for word in words if not word.capital)

    def is_ordinary(self, key: str) -> bool:
        return key in english.ALSO_WORDS or self.lower[key] > 3 * self.capital[key]


def references(passage: Passage, usage: Usage) -> list[Reference]:
    own = [*_stated(passage), *_Sentences(passage.text, passage.speaker, usage).references()]
    words, relations = {word.key for word in passage.text}, {each.relation for each in own} - {""}
    quoted = [
        each
        for quote in passage.quotes
        for each in _Sentences(quote, passage.speaker, usage).references()
        if each.key and (each.key[0] in words or each.relation in relations)
    ]
    return [each for each in own + quoted if len(each.spelling) <= MAX_NAME_CHARACTERS]


def _stated(passage: Passage) -> Iterator[Reference]:
    """What the subject, attribute and value say outright. This works in any language."""
    memory = passage.memory
    if passage.speaker:
        yield Reference(passage.speaker, memory.subject, "person", speaks=True)
    first, last = memory.attribute.partition("_")[0], memory.attribute.rpartition("_")[2]
    relation = english.RELATIONS.get(first, "")
    if relation and last != first:
        yield Reference(kind=_kind_of(relation), relation=relation)
    # "Porto, Portugal" is Porto.
    name = memory.value.partition(",")[0].strip()
    value = split(name)
    if not 0 < len(value) <= 4 or value[0].key in english.NEVER_NAMES or value[0].key in english.RELATIONS:
        return
    if len({word.capital for word in value if word.key not in english.PARTICLES}) > 1:
        return
    key = key_of(value)
    if memory.attribute == "name":
        yield Reference(key, name, "person", SELF, speaks=True)
    elif relation and (memory.attribute == f"{first}_name" or (last == first and value[0].capital)):
        yield Reference(key, name, _kind_of(relation), relation)
    elif last in english.VALUE_KINDS:
        yield Reference(key, name, english.VALUE_KINDS[last])


def _kind_of(relation: str) -> EntityKind:
    return "pet" if relation in english.PETS else "person"


class _Sentences:
    """Reads the names and relatives in a text."""

    def __init__(self, words: Sequence[Word], speaker: Key, usage: Usage) -> None:
        self._words, self._speaker, self._usage = words, speaker, usage

    def references(self) -> Iterator[Reference]:
        at = 0
        while at < len(self._words):
            if (relation := english.RELATIONS.get(self._key(at))) and self._is_speakers(at):
                yield Reference(kind=_kind_of(relation), relation=relation)
            end = self._name_end(at) if self._starts_name(at) else at
            if end > at:
                yield self._named(at, end)
            at = max(end, at + 1)

    def _key(self, at: int) -> str:
        return self._words[at].key if 0 <= at < len(self._words) else ""

    def _may_be_name(self, at: int) -> bool:
        key = self._key(at)
        return (
            len(key) > 1
            and key not in english.NEVER_NAMES
            and key not in english.RELATIONS
            and key not in english.HONORIFICS
            and not key[0].isdigit()
        )

    def _starts_name(self, at: int) -> bool:
        word = self._words[at]
        if not self._may_be_name(at):
            return False
        if not word.capital:
            introduced = self._key(at - 1) in ("named", "called") and self._relation_before(at) is not None
            return introduced or self._stands_between_relation_and_verb(at)
        if word.key in english.MONTH_NAMES:
            return self._relation_before(at) is not None
        return not word.opens or self._opens_with_name(at)

    def _stands_between_relation_and_verb(self, at: int) -> bool:
        """As in "my sister ana lives", unlike "my sister still lives"."""
        key = self._key(at)
        return (
            self._key(at - 1) in english.RELATIONS
            and self._words[at].joined
            and self._key(at + 1) in english.PERSON_VERBS
            and not key.endswith(("ly", "s", "n't"))
            and key not in english.ADVERBS
        )

    def _opens_with_name(self, at: int) -> bool:
        key, usage = self._key(at), self._usage
        if usage.capital[key] and not usage.is_ordinary(key):
            return True
        end = self._name_end(at)
        if self._relation_after(end) is not None:
            return True
        if usage.lower[key] or key in english.OPENERS or key in english.ADVERBS:
            return False
        if key.endswith(("s", "ed", "ing", "ly")):
            return False
        return end > at + 1 or self._key(end) in english.PERSON_VERBS

    def _name_end(self, start: int) -> int:
        end, last = start + 1, min(len(self._words), start + MAX_NAME_WORDS)
        for at in range(start + 1, last):
            word = self._words[at]
            if word.joined and word.capital and self._may_be_name(at):
                end = at + 1
            elif not word.joined or not (
                word.key in english.PARTICLES or (self._key(at - 1), word.key) == ("of", "the")
            ):
                break
        return end

    def _named(self, start: int, end: int) -> Reference:
        words = self._words[start:end]
        key, spelling = key_of(words), " ".join(word.text for word in words)
        at = self._relation_before(start)
        at = self._relation_after(end) if at is None else at
        if at is None:
            return Reference(key, spelling, self._kind(start, end))
        relation = english.RELATIONS[self._key(at)]
        return Reference(key, spelling, _kind_of(relation), relation if self._is_speakers(at) else "")

    def _relation_before(self, start: int) -> int | None:
        """As in "sister Ana", "sister, Ana", "sister is called Ana" and "sister's name is Ana"."""
        at = start - 1
        for bridge in (("named", "called", *english.HONORIFICS), ("is",), ("name",)):
            at -= self._key(at) in bridge
        if self._key(at) not in english.RELATIONS or self._words[start].opens:
            return None
        if self._words[at].possessive != (self._key(at + 1) == "name"):
            return None
        # "My husband is French" gives no name.
        return None if (self._key(at + 1), at + 2) == ("is", start) else at

    def _relation_after(self, end: int) -> int | None:
        """As in "Ana is my sister" and "Ana, my sister"."""
        if end == len(self._words) or (self._words[end].joined and self._key(end) != "is"):
            return None
        at = end + (self._key(end) == "is")
        at += self._key(at) == "the"
        if self._words[end].opens or self._key(at) not in ("my", "our", USER):
            return None
        at += 1 + (self._key(at + 1) in english.RELATION_ADJECTIVES)
        return at if self._key(at) in english.RELATIONS and not self._words[at].possessive else None

    def _is_speakers(self, at: int) -> bool:
        """Whether the relative at `at` is the speaker's own, and not someone else's."""
        at -= self._key(at - 1) in english.RELATION_ADJECTIVES
        if self._words[at].opens:
            return self._key(at + 1) not in ("of", "to")
        owner, speakers = self._key(at - 1), (USER, *self._speaker)
        if owner in ("a", "an"):
            has = self._key(at - 2) in ("has", "have", "adopted", "got")
            return has and self._key(at - 3) in ("", "i", "we", *speakers)
        if owner in ("his", "her", "their"):
            named_before = any(word.capital and word.key not in speakers for word in self._words[1:at])
            return self._key(self._key(0) == "the") in speakers and not named_before
        return owner in ("my", "our") or (self._words[at - 1].possessive and owner in speakers)

    def _kind(self, start: int, end: int) -> EntityKind:
        before, cue = self._key(start - 1), self._key(start - 2)
        if before in ("at", "for") and cue in english.WORK_CUES:
            return "organisation"
        if before in ("in", "to", "from") and cue in english.PLACE_CUES:
            return "place"
        if self._words[end - 1].possessive:
            return "person" if self._key(end) in (*english.RELATIONS, "birthday", "wedding") else "thing"
        acts = self._key(end) in english.PERSON_VERBS and before not in english.DETERMINERS
        met = before in english.PERSON_CUES or (before == "with" and cue in english.MEETINGS)
        return "person" if acts or met or before in english.HONORIFICS else "thing"
