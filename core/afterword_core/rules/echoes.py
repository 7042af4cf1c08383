"""Finding a forgotten fact by its words, of which the forget keeps only hashes.

A statement that was said before the forget *echoes* it if it has all the words of the forgotten text, about the same
person. It loses its text too, unless it *says more*: "Runs a vegan bakery" has all the words of "Is vegan", and code
cannot tell whether it gives that away. Such a memory is hidden until a model or a person decides. A recap needs only
the forgotten value, or one telling word if it is of a chat in which the fact was said. A quote that holds the value
is trimmed. The same fact in wholly other words is for a model to find.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import takewhile

from msgspec.structs import replace

from afterword.records import Claim, Scope
from afterword.text import normalise, terms
from afterword.times import HOUR
from afterword_core.entries import Entry, Forget, Removal, Statement
from afterword_core.rules.keys import TASTES, scoped
from afterword_core.views.vocabulary import OPENERS, PERSON_VERBS, RELATIONS

MAX_PHRASES = 24
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
"""In a script that is written without spaces, each character counts as a word."""

_PEOPLE = frozenset(terms(" ".join(RELATIONS)))
_VERBS = frozenset(terms(" ".join(OPENERS | PERSON_VERBS)))
_ABOUT_SOMEONE = re.compile(rf"([A-Z]\w+)(?:['’]s| (?:is|has|was|had|{'|'.join(PERSON_VERBS)}))\b")
_ONE_THING = re.compile(r"\ban? \w+$")
_SHORTEST_TELLING = 4


def words_in(text: str) -> list[str]:
    return terms(text if text.isascii() else " ".join(WORD.findall(text)))


def own_words(claim: Claim) -> set[str]:
    return set(words_in(f"{claim.text} {claim.value}"))


def named(mark: Removal, scope: Scope, claims: Iterable[Claim]) -> Removal:
    """The mark, with the hashes by which the values of these claims are found in quotes and recaps."""
    values = filter(None, (words_in(each.value or each.text) for each in claims))
    return replace(mark, names=tuple(sorted({_name(scope, value) for value in values})))


def worded(forget: Forget, scope: Scope, said: Sequence[Statement], untouched: Iterable[str]) -> Forget:
    """The forget, with the hashes by which the echoes of these statements are found."""
    claims = [each.claim for each in said if each.claim]
    phrases = {
        " ".join(sorted(scoped(scope, word) for word in words)) for each in claims for words in _phrases(each)
    }
    return replace(
        forget,
        subject=scoped(scope, claims[0].speaker) if claims else "",
        phrases=tuple(sorted(phrases, key=lambda each: (len(each), each))[:MAX_PHRASES]),
        sessions=tuple(sorted({each.session for each in said} - {""})),
        untouched=tuple(sorted(set(untouched))),
    )


def in_passing(request: Claim, entry: Entry) -> bool:
    """Whether the request is about an addition that a repeat made to a memory. Only that repeat need go.

    "Forget that I am pregnant" leaves "I am vegan" of a memory that also says "I am vegan because I am pregnant".
    """
    if entry.recap or (request.attribute and request.attribute == entry.attribute):
        return False
    said = [(each, set(words_in(each.text))) for each in entry.claims]
    for phrase in _phrases(request):
        adding = [(each, words) for each, words in said if not phrase.isdisjoint(words)]
        plain = [words for _, words in said if phrase.isdisjoint(words)]
        if adding and all(
            phrase <= words and states(each, phrase) and any(map(words.issuperset, plain))
            for each, words in adding
        ):
            return True
    return False


def says_more(claim: Claim, words: set[str]) -> bool:
    """Whether it tells of anything besides these words, its subject and the verbs that any statement has."""
    return not claim.recap and bool(
        set(words_in(claim.text)).difference(words, words_in(claim.subject), _VERBS)
    )


def _phrases(claim: Claim) -> list[set[str]]:
    """A lone number, or the "car" of "has a car", also stands in sentences that have nothing to do with the fact."""
    if claim.forgets and claim.attribute and not claim.value:
        return []  # "My job" is found by its attribute.
    texts = [claim.text, claim.value] if claim.forgets and not claim.attribute else [claim.text]
    found = [(set(words_in(text)).difference(words_in(claim.subject)), normalise(text)) for text in texts]
    return [
        words
        for words, text in found
        if len(words) > 1 or (words and min(words).isalpha() and not _ONE_THING.search(text))
    ]


def _name(scope: Scope, words: Sequence[str]) -> str:
    return f"{len(words)} {scoped(scope, 'name', *sorted(words))}"


class Echoes:
    """The marks of one scope, looked up by words. A mark's hashes are those of the user id that made it."""

    def __init__(self, scope: Scope, marks: Iterable[Removal]) -> None:
        by_maker: dict[str, list[Removal]] = defaultdict(list)
        for mark in (each for each in marks if each.names):
            by_maker[(*mark.merged_from, scope.user_id)[0]].append(mark)
        self._indexes = [_Index(replace(scope, user_id=id), own) for id, own in by_maker.items()]

    def in_text(self, statement: Statement) -> list[Forget]:
        """The forgets that it echoes."""
        return [mark for index in self._indexes for _, mark in index.in_text(statement)]

    def is_guess(self, statement: Statement) -> bool:
        """Whether it echoes some, and says more than each."""
        found = [words for index in self._indexes for words, _ in index.in_text(statement)]
        return bool(found) and all(statement.claim and says_more(statement.claim, each) for each in found)

    def in_quote(self, statement: Statement) -> list[Removal]:
        """The marks whose value its quote has, and its text does not."""
        return [mark for index in self._indexes for mark in index.in_quote(statement)]


class _Index:
    def __init__(self, scope: Scope, marks: Sequence[Removal]) -> None:
        self._scope, self._last_us = scope, max(each.said_us for each in marks)
        self._key = cache(partial(scoped, scope))
        self._by_name: dict[str, list[Removal]] = defaultdict(list)
        self._by_word: dict[str, list[tuple[set[str], Forget]]] = defaultdict(list)
        for mark in marks:
            for name in mark.names:
                self._by_name[name].append(mark)
            if isinstance(mark, Forget):
                for phrase in map(str.split, mark.phrases):
                    for word in phrase:
                        self._by_word[word].append((set(phrase), mark))
        self._lengths = {int(name.partition(" ")[0]) for name in self._by_name}

    def in_quote(self, statement: Statement) -> list[Removal]:
        if (claim := statement.claim) is None or statement.said_us > self._last_us:
            return []
        found = self._naming(words_in(claim.evidence.quote), own_words(claim))
        return [each for each in found if statement.said_us <= each.said_us and each.bears_on(statement)]

    def in_text(self, statement: Statement) -> list[tuple[set[str], Forget]]:
        """Each with the words that they share."""
        if (claim := statement.claim) is None or statement.said_us > self._last_us + HOUR:
            return []
        words = words_in(claim.text)
        keys = {self._key(word): word for word in words}
        sharing = [(word, *each) for key, word in keys.items() for each in self._by_word.get(key, ())]
        whole = [
            ({keys[key] for key in phrase}, mark) for _, phrase, mark in sharing if phrase <= keys.keys()
        ]
        if not claim.recap:
            subject = self._key(claim.speaker)
            return [
                (phrase, mark)
                for phrase, mark in whole
                if mark.subject == subject and states(claim, phrase)
                if statement.said_us <= mark.said_us and statement.id not in mark.untouched
            ]
        found = [mark for _, mark in whole]
        found += (each for each in self._naming(words, set()) if isinstance(each, Forget))
        found += (mark for word, _, mark in sharing if statement.session in mark.sessions and _tells(word))
        # A recap is dated by the end of its window, which may come after a forget that was asked for within it.
        return [
            (set(), each)
            for each in found
            if statement.said_us <= each.said_us + HOUR * (statement.session in each.sessions)
            and each.bears_on(statement)
        ]

    def _naming(self, words: Sequence[str], but: set[str]) -> list[Removal]:
        runs = (words[start : start + n] for n in self._lengths for start in range(len(words) - n + 1))
        return [
            mark
            for run in runs
            if not but.issuperset(run)
            for mark in self._by_name.get(_name(self._scope, run), ())
        ]


def _tells(word: str) -> bool:
    return len(word) >= _SHORTEST_TELLING and word not in _VERBS


def states(claim: Claim, phrase: set[str]) -> bool:
    """Not if the words are said of someone else, or name only a thing that the speaker likes or must avoid."""
    if len(phrase) == 1 and claim.attribute in (*TASTES, "allergy") and phrase == set(words_in(claim.value)):
        return False
    before = set(takewhile(lambda word: word not in phrase, words_in(claim.text)))
    someone = _ABOUT_SOMEONE.match(claim.text)
    others = (before & _PEOPLE) | (before.intersection(words_in(someone[1])) if someone else set())
    return not others.difference(words_in(claim.subject))
