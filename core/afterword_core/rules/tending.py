"""Upkeep's results, as mentions.

Each takes the `sent_us` of the oldest mention that it was made from. An erasure that removes any of those
therefore removes it too.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import asdict, replace

from afterword.policy import Policy
from afterword.records import Claim, Evidence
from afterword.text import digest
from afterword_core.entries import (
    Assertion,
    Decay,
    Derived,
    Entry,
    Link,
    Note,
    Retraction,
    Statement,
)
from afterword_core.ports import Relation
from afterword_core.rules import disputes
from afterword_core.rules.mentions import key, mention_id, mentions_of


def stamp(entry: Entry) -> str:
    """Changes with anything said or decided about a memory."""
    return digest(entry.status, entry.text, str(entry.expires_us), *(each.id for each in entry.mentions))


def spoken(entry: Entry) -> list[Statement]:
    return [mention for mention in entry.statements if mention.claim]


def link(newer: Entry, older: Entry, relation: Relation) -> Link | None:
    """A verdict on two stored memories, within the limits of `disputes.link`. None if nothing of it is left."""
    own = spoken(newer)[0]
    bare = Assertion(
        own.id,
        own.said_us,
        own.sent_us,
        own.facts[:1],
        own.claim,
        kin=own.kin,
        slot=own.slot,
        adds=own.adds,
        taste=own.taste,
    )
    ties = [each.relation for each in disputes.link(bare, disputes.Finding(older, relation))[1]]
    if relation == "both" or not ties or (newer.kind == "episode" and ties != ["same"]):
        return None
    return Link(
        *_act("link", [newer, older], relation, own.id, older.id), ties[0], own.facts[0], older.first.facts[0]
    )


def decay(episode: Entry, now_us: int) -> Decay:
    return Decay(*_act("decay", [episode], episode.last.id), (_ground(episode.last),), now_us)


def note(about: Sequence[Entry], asked: Iterable[str]) -> Note:
    questions = tuple(sorted(set(asked)))
    return Note(*_act("note", about, *questions), questions)


def evidence(sources: Sequence[Entry], now_us: int) -> Evidence:
    """For a claim that upkeep writes. Its quotes are those that it `cites`."""
    id = digest(str(now_us), *(each.id for each in sources))
    return Evidence(f"upkeep:{id}", "", *_times(sources))


def summary(claim: Claim, episodes: Sequence[Entry], policy: Policy, version: str, now_us: int) -> Derived:
    """A summary has a fact key of its own, so that it cannot merge with an episode that has the same words."""
    cited = {each.id: each for episode in episodes for each in (spoken(episode)[0], episode.last)}
    mention = _derived(replace(claim, expires_us=None), episodes[0], list(cited.values()), policy, version)
    return replace(mention, facts=(key(episodes[0].scope, "summary", mention.id),), retires_us=now_us)


def proposal(claim: Claim, source: Entry, policy: Policy, version: str) -> Derived:
    """An instruction that upkeep suggests. It waits for approval, even if the policy would let it through."""
    return _derived(replace(claim, held="instruction"), source, spoken(source), policy, version)


def _derived(
    claim: Claim, source: Entry, cited: Sequence[Statement], policy: Policy, version: str
) -> Derived:
    """A claim that upkeep wrote, as a mention. Its attribute is cleared, so that it supersedes nothing."""
    sources = sorted((each.claim for each in cited if each.claim), key=lambda each: each.evidence.said_us)
    quotes, drew_on = (each.evidence for each in sources), tuple(each.drew_on for each in sources)
    claim = replace(claim, attribute="", value="", happened_on=None, cites=tuple(quotes))
    claim = replace(claim, keyed_as=sources[0].member)
    [mention] = mentions_of(source.scope, [claim], policy, "agent", policy.model or "", version)
    return Derived(**asdict(mention), basis=tuple(map(_ground, cited)), drew_on=drew_on)


def _ground(of: Statement) -> Statement:
    kind = Retraction if isinstance(of, Retraction) else Assertion
    return kind(of.id, of.said_us, of.sent_us, of.facts[:1], kin=of.facts[0], turn=of.turn, quote=of.quote)


def _act(name: str, about: Sequence[Entry], *parts: str) -> tuple[str, int, int]:
    """The id and the times of what upkeep found about these memories."""
    return mention_id(about[0].scope, name, *parts), *_times(about)


def _times(entries: Sequence[Entry]) -> tuple[int, int]:
    mentions = [mention for entry in entries for mention in entry.mentions]
    return max(each.said_us for each in mentions), min(min(each.said_us, each.sent_us) for each in mentions)
