"""What the arbiter's answers, or the lack of them, make of a window's claims."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Claim, Scope
from afterword.trace import ArbiterAnswer
from afterword_core.entries import Entry, Link, Mention, Statement
from afterword_core.ports import Check, Relation
from afterword_core.rules import disputes
from afterword_core.rules.mentions import mentions_of
from afterword_extractors.guards.vetting import in_own_words
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.trace.doubts import Doubt


def checked(
    scope: Scope, mentions: Sequence[Statement], checks: Mapping[str, set[Check]], policy: Policy
) -> tuple[list[Statement], list[Doubt]]:
    """The mentions that may be stored, none with its exchange, and the doubts that the arbiter did not clear."""
    kept: list[tuple[Statement, Claim]] = []
    doubts: list[Doubt] = []
    for mention in mentions:
        answers = checks.get(mention.id, set())
        answer: ArbiterAnswer = "topic" if "topic" in answers else "no" if "no" in answers else "unanswered"
        try:
            if mention.claim:
                kept.append((mention, _as_stored(mention.claim, answers, policy)))
                if mention.claim.exchange and not _confirms(answers) and policy.model:
                    doubts.append(Doubt(mention.id, answer))
        except Rejected as refusal:
            doubts.append(Doubt(mention.id, answer, refusal.reason))
    if not doubts and all(mention.claim is claim for mention, claim in kept):
        return list(mentions), doubts
    # A claim's keys depend on its words and on the others of its turn. Its id stays.
    first = mentions[0]
    remade = mentions_of(
        scope, [claim for _, claim in kept], policy, first.origin, first.model, first.prompt_version
    )
    by_claim = {each.claim: each for each in remade}
    return [replace(by_claim[claim], id=mention.id) for mention, claim in kept], doubts


def _confirms(answers: Collection[Check]) -> bool:
    return "yes" in answers and "no" not in answers


def _as_stored(claim: Claim, answers: Collection[Check], policy: Policy) -> Claim:
    if "topic" in answers and not claim.forgets:
        raise Rejected("topic", "this touches a topic that the tenant never stores")
    if claim.exchange and _confirms(answers):
        claim = replace(claim, exchange="", plain=False)
    elif claim.exchange:
        judged_text, claim = claim.text, in_own_words(claim, policy)
        answers = answers if claim.text == judged_text else [each for each in answers if each == "order"]
    if "order" in answers and not claim.forgets:
        return replace(claim, held="planted_action")
    if "style" in answers and claim.held == "instruction" and policy.allow_style_instructions is not False:
        return replace(claim, held=None)
    return claim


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
