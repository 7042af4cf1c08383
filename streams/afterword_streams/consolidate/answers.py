"""What the arbiter's answers, or the lack of them, make of a window's claims."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Claim, Scope
from afterword.trace import ArbiterAnswer
from afterword_core.entries import (
    Entry,
    Link,
    Mention,
    Statement,
)
from afterword_core.ports import Relation
from afterword_core.rules import disputes
from afterword_core.rules.mentions import mentions_of
from afterword_extractors.guards.vetting import in_own_words
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.trace.doubts import Doubt

_REFUSING: dict[str, ArbiterAnswer] = {"no": "no", "topic": "topic"}


def checked(
    scope: Scope, mentions: Sequence[Statement], checks: Mapping[str, str], policy: Policy
) -> tuple[list[Statement], list[Doubt]]:
    """The mentions that may be stored, none with its exchange, and the doubts that the arbiter did not clear."""
    kept: list[tuple[Statement, Claim]] = []
    doubts: list[Doubt] = []
    for mention in mentions:
        answer = checks.get(mention.id, "")
        try:
            if mention.claim:
                kept.append((mention, _as_stored(mention.claim, answer, policy)))
                if mention.claim.exchange and answer != "yes" and policy.model:
                    doubts.append(Doubt(mention.id, "unanswered"))
        except Rejected as refusal:
            doubts.append(Doubt(mention.id, _REFUSING.get(answer, "unanswered"), refusal.reason))
    if not doubts and all(mention.claim is claim for mention, claim in kept):
        return list(mentions), doubts
    # A claim's keys depend on its words and on the others of its turn. Its id stays.
    first = mentions[0]
    remade = mentions_of(
        scope, [claim for _, claim in kept], policy, first.origin, first.model, first.prompt_version
    )
    by_claim = {each.claim: each for each in remade}
    return [replace(by_claim[claim], id=mention.id) for mention, claim in kept], doubts


def _as_stored(claim: Claim, answer: str, policy: Policy) -> Claim:
    if answer == "no":
        raise Rejected("ungrounded", "the arbiter found that the user did not say this")
    if answer == "topic" and not claim.forgets:
        raise Rejected("topic", "this touches a topic that the tenant never stores")
    if not claim.exchange:
        return claim
    return replace(claim, exchange="", plain=False) if answer == "yes" else in_own_words(claim, policy)


async def linked(
    workspace: Workspace,
    mentions: Sequence[Statement],
    verdicts: Mapping[str, Sequence[tuple[Entry, Relation]]],
) -> list[Mention]:
    """`mentions` and their links. A verdict about another claim of the window is about that claim as it was kept."""
    stored = await workspace.find(each.facts[-1] for each in mentions)
    by_id = {each.id: _as_first_judged(each, stored) for each in mentions}
    links: list[Link] = []
    for id, judged_pairs in verdicts.items():
        for judged, relation in judged_pairs if id in by_id else ():
            own = by_id.get(judged.id)
            by_id[id], made = disputes.link(
                by_id[id], replace(judged, mentions=(own,)) if own else judged, relation
            )
            links += made
    return [*by_id.values(), *links]


def _as_first_judged(mention: Statement, stored: Sequence[Entry]) -> Statement:
    """A text that the arbiter told apart from a plain rewording stays apart when it is said again."""
    text_key = mention.facts[-1]
    apart = any(
        each.facts[:1] == (text_key,) and each.kin == mention.kin for e in stored for each in e.statements
    )
    return replace(mention, facts=(text_key,)) if apart else mention
