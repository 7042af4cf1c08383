"""Upkeep's results, as mentions.

Each takes the `sent_us` of the oldest mention that it was made from. An erasure that removes any of those
therefore removes it too.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim, Evidence
from afterword.text import digest
from afterword_core.entries import Act, Entry, Mention
from afterword_core.ports import Relation
from afterword_core.rules import disputes
from afterword_core.rules.mentions import key, mention_id, mentions_of


def stamp(entry: Entry) -> str:
    """Changes with anything said or decided about a memory."""
    return digest(entry.status, entry.text, str(entry.expires_us), *(each.id for each in entry.mentions))


def spoken(entry: Entry) -> list[Mention]:
    return [mention for mention in entry.mentions if mention.claim]


def link(newer: Entry, older: Entry, relation: Relation) -> Mention | None:
    """A verdict on two stored memories, within the limits of `disputes.link`. None if nothing of it is left."""
    own = spoken(newer)[0]
    if relation == "both":
        return None
    bare = replace(own, act="assert", facts=own.facts[:1], rivals=(), doubts=())
    linked = disputes.link(bare, older, relation)
    if len(linked.facts) == 1 and (newer.kind == "episode" or not (linked.rivals or linked.doubts)):
        return None
    mark = _mark("link", [newer, older], relation, own.id, older.id)
    return replace(mark, facts=linked.facts, rivals=linked.rivals, doubts=linked.doubts)


def decay(episode: Entry, now_us: int) -> Mention:
    last = episode.mentions[-1]
    return replace(_mark("decay", [episode], last.id), basis=(_ground(last),), retires_us=now_us)


def note(about: Sequence[Entry], asked: Iterable[str]) -> Mention:
    questions = tuple(sorted(set(asked)))
    return replace(_mark("note", about, *questions), asked=questions)


def evidence(sources: Sequence[Entry], now_us: int) -> Evidence:
    """For a claim that upkeep writes. Its quotes are those that it `cites`."""
    id = digest(str(now_us), *(each.id for each in sources))
    return Evidence(f"upkeep:{id}", "", *_times(sources))


def summary(claim: Claim, episodes: Sequence[Entry], policy: Policy, version: str, now_us: int) -> Mention:
    """A summary has a fact key of its own, so that it cannot merge with an episode that has the same words."""
    cited = {each.id: each for episode in episodes for each in (spoken(episode)[0], episode.mentions[-1])}
    mention = _derived(replace(claim, expires_us=None), episodes[0], list(cited.values()), policy, version)
    return replace(mention, facts=(key(episodes[0].scope, "summary", mention.id),), retires_us=now_us)


def proposal(claim: Claim, source: Entry, policy: Policy, version: str) -> Mention:
    """An instruction that upkeep suggests. It waits for approval, even if the policy would let it through."""
    return _derived(replace(claim, held="instruction"), source, spoken(source), policy, version)


def _derived(claim: Claim, source: Entry, cited: Sequence[Mention], policy: Policy, version: str) -> Mention:
    """A claim that upkeep wrote, as a mention. Its attribute is cleared, so that it supersedes nothing."""
    quotes = sorted((each.claim.evidence for each in cited if each.claim), key=lambda each: each.said_us)
    claim = replace(claim, attribute="", value="", happened_on=None, cites=tuple(quotes))
    [mention] = mentions_of(source.scope, [claim], policy, "agent", policy.model or "", version)
    return replace(mention, basis=tuple(map(_ground, cited)))


def _ground(of: Mention) -> Mention:
    return Mention(of.id, of.act, of.said_us, of.sent_us, of.facts[:1], turn=of.turn, quote=of.quote)


def _mark(act: Act, about: Sequence[Entry], *parts: str) -> Mention:
    scope = about[0].scope
    id = mention_id(scope, act, *parts)
    return Mention(id, act, *_times(about), (key(scope, id),), origin="agent")


def _times(entries: Sequence[Entry]) -> tuple[int, int]:
    mentions = [mention for entry in entries for mention in entry.mentions]
    return max(each.said_us for each in mentions), min(min(each.said_us, each.sent_us) for each in mentions)
