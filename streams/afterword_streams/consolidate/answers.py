"""What the arbiter's answers, or the lack of them, make of new statements."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Claim, Scope
from afterword.trace import ArbiterAnswer
from afterword_core.entries import Entry, Link, Mention, Statement
from afterword_core.ports import Check
from afterword_core.rules import disputes
from afterword_core.rules.disputes import Finding
from afterword_core.rules.mentions import mentions_of
from afterword_extractors.guards.unread import CLEARED_BY, TOPIC_UNCHECKED
from afterword_extractors.guards.vetting import in_own_words
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.trace.index import Doubt

Checks = Mapping[str, Collection[Check]]
"""By id, for each statement that the arbiter read, what it said of it."""


def checked(
    scope: Scope, statements: Sequence[Statement], checks: Checks, policy: Policy
) -> tuple[list[Statement], list[Doubt]]:
    """The statements that may be stored, and the doubts that the arbiter did not clear.

    Only a request to forget that got no answer keeps its exchange.
    """
    kept: list[tuple[Statement, Claim]] = []
    doubts: list[Doubt] = []
    for statement, claim in ((each, each.claim) for each in statements if each.claim):
        said = checks.get(statement.id)
        answer: ArbiterAnswer = "unanswered"
        if said and ("topic" in said or "no" in said):
            answer = "topic" if "topic" in said else "no"
        try:
            kept.append((statement, _as_stored(claim, said, policy)))
            if claim.exchange and not _confirms(said) and policy.model:
                doubts.append(Doubt(statement.id, answer))
        except Rejected as refusal:
            doubts.append(Doubt(statement.id, answer, refusal.reason))
    if not any(each.claim and each.claim.exchange for each in statements):
        return [_with(*each) for each in kept], doubts
    # A claim's keys depend on its words and on the others of its turn. Its id stays.
    first, claims = statements[0], [claim for _, claim in kept]
    remade = mentions_of(scope, claims, policy, first.origin, first.model, first.prompt_version)
    by_claim = {each.claim: each for each in remade}
    return [replace(by_claim[claim], id=statement.id) for statement, claim in kept], doubts


def _with(statement: Statement, claim: Claim) -> Statement:
    return statement if claim is statement.claim else replace(statement, claim=claim, held=bool(claim.held))


def _confirms(said: Collection[Check] | None) -> bool:
    return said is not None and "yes" in said and "no" not in said


def _as_stored(claim: Claim, said: Collection[Check] | None, policy: Policy) -> Claim:
    """`said` is None if no model read it."""
    words = set(said or ())
    if claim.forgets:
        if "no" in words:
            raise Rejected("not_own_words", "the user's words do not ask to forget")
        return replace(claim, exchange="") if _confirms(said) else claim
    if "topic" in words:
        raise Rejected("topic", "this touches a topic that the tenant never stores")
    if claim.exchange:
        read = claim.text
        claim = replace(claim, exchange="", plain=False) if _confirms(said) else in_own_words(claim, policy)
        words &= {"order"} if claim.text != read else words
    if "order" in words:
        return replace(claim, held="planted_action")
    if "style" in words and (policy.allow_style_instructions is False or "instruction" not in policy.kinds):
        return replace(claim, held="instruction")
    cleared = words.intersection(CLEARED_BY.get(claim.held or "", ()))
    if cleared or (claim.held == TOPIC_UNCHECKED and said is not None):
        return replace(claim, held=None, kind="instruction" if "style" in words else claim.kind)
    return claim


async def linked(
    workspace: Workspace, statements: Sequence[Statement], findings: Mapping[str, Sequence[Finding]]
) -> list[Mention]:
    """The statements and their links. A finding about another of them is about that one as it was kept."""
    stored = await workspace.find(each.facts[-1] for each in statements)
    by_id = {each.id: _as_first_judged(each, stored) for each in statements}
    links: list[Link] = []
    for id, own_findings in findings.items():
        for finding in own_findings if id in by_id else ():
            own = by_id.get(finding.entry.id)
            about = finding._replace(entry=replace(finding.entry, mentions=(own,))) if own else finding
            by_id[id], made = disputes.link(by_id[id], about)
            links += made
    return [*by_id.values(), *links]


def _as_first_judged(statement: Statement, stored: Sequence[Entry]) -> Statement:
    """A text that the arbiter told apart from a plain rewording stays apart when it is said again."""
    text_key = statement.facts[-1]
    apart = any(
        each.facts[:1] == (text_key,) and each.kin == statement.kin for e in stored for each in e.statements
    )
    return replace(statement, facts=(text_key,)) if apart else statement
