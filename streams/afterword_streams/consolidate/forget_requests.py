"""Carrying out a request to forget that gives words, and no memory's id.

A forget cannot be undone, so only what the request names, or the arbiter says that it means, is removed. If neither
settles it, the request stays open: its likely targets are pending, and someone approves or rejects each.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from afterword.records import Claim
from afterword_core.entries import Entry, Mention, Statement
from afterword_core.rules import forget_requests
from afterword_core.rules.candidates import NEAREST_TO_FORGET, words_of
from afterword_core.rules.derive import derive
from afterword_core.rules.disputes import Finding
from afterword_core.rules.echoes import in_passing, own_words, says_more
from afterword_core.rules.forget_requests import EVERYTHING, named, reachable
from afterword_core.rules.mentions import order
from afterword_extractors.guards.never_store import touches
from afterword_streams.consolidate.forgetting import sharing_with, with_trims
from afterword_streams.consolidate.workspace import Workspace

Hearing = Literal["judged", "no_model", "failed", "unconfirmed"]
"""What the arbiter made of a request. An `unconfirmed` one may not be the user's own."""

HEALTH = "health"
"""The attribute of a request for a whole topic, which no list of words can settle."""
LIKELY_NEAREST = 3
LIKELY_COSINE = 0.25
"""With the default embedder, unrelated sentences seldom come this near."""
_ABOUT_HEALTH = "Diagnosed with a chronic disease or medical condition; symptoms and treatment"
_ABOUT_THE_REST = "Likes and hobbies, pets, family and friends, work, travel, and things owned"


async def carry_out(
    workspace: Workspace,
    request: Statement,
    hearing: Hearing,
    findings: Sequence[Finding],
    window: Sequence[Statement],
) -> tuple[list[Mention], Counter[str]]:
    """Stage its marks, and return them. `window` are the statements that came with it, which are staged already."""
    claim, scope = request.claim, workspace.scope
    assert claim is not None
    entries = [each for each in await workspace.everything() if reachable(request, each)]
    targets = [] if hearing == "unconfirmed" else _targets(claim, entries, findings)
    guessed = _guessed(claim, targets, findings)
    targets = [each for each in targets if each not in guessed]
    gone = {each.id for each in targets}
    others = [each for each in entries if each.id not in gone]
    marks: list[Mention] = [forget_requests.record(request)]
    if hearing != "unconfirmed":
        # The standing forget takes what a memory says of it only in passing.
        whole = [
            each
            for each in targets
            if claim.cites or claim.attribute == EVERYTHING or not in_passing(claim, each)
        ]
        removals = forget_requests.of_memories(
            request, [(each, await sharing_with(workspace, each)) for each in whole]
        )
        if not claim.cites:
            standing = forget_requests.standing(scope, request, _kept(request, others, findings, window))
            marks = [
                standing if claim.attribute == EVERYTHING else await with_trims(workspace, standing, request)
            ]
        marks += (
            removals if claim.attribute == EVERYTHING else [await with_trims(workspace, e) for e in removals]
        )
    is_settled = _is_settled(claim, hearing, targets)
    if is_open := bool(guessed) or not is_settled:
        likely = guessed if is_settled else await _likely(workspace, request, claim, others)
        marks.append(forget_requests.hold(scope, request, likely))
    await workspace.add(marks)
    return marks, Counter({"operations:forget": len(targets), "operations:forget_open": int(is_open)})


def retells(request: Statement, statement: Statement) -> bool:
    """Whether it is a recap that came with the request, and may therefore repeat what was to be forgotten."""
    claim, asked = statement.claim, request.claim
    if not (claim and asked and claim.recap):
        return False
    answers_it = statement.position == request.position + 1
    is_later = order(statement) > order(request)
    return (
        claim.recap == "chat"
        or answers_it
        or (is_later and bool(words_of(claim.text) & words_of(asked.text)))
    )


def _targets(claim: Claim, entries: Sequence[Entry], findings: Sequence[Finding]) -> list[Entry]:
    """Once the arbiter has named some, shared words alone no longer count."""
    meant = {each.entry.first.id: each.relation != "both" for each in findings}

    def is_meant(entry: Entry) -> bool:
        if verdicts := [meant[each.id] for each in entry.mentions if each.id in meant]:
            return any(verdicts)
        by_attribute = claim.attribute and claim.attribute in (entry.attribute, EVERYTHING)
        return named(claim, entry) and bool(by_attribute or not any(meant.values()))

    return list(filter(is_meant, entries))


def _guessed(claim: Claim, targets: Sequence[Entry], findings: Sequence[Finding]) -> list[Entry]:
    """With no verdict and a memory that says just what was asked, those that only have its words among others."""
    if claim.attribute == EVERYTHING or any(each.relation != "both" for each in findings):
        return []
    words = own_words(claim)
    wider = [
        each
        for each in targets
        if not (claim.attribute and claim.attribute == each.attribute) and not in_passing(claim, each)
        if all(says_more(said, words) for said in each.claims)
    ]
    return wider if any(not each.recap and each not in wider for each in targets) else []


def _kept(
    request: Statement, others: Sequence[Entry], findings: Sequence[Finding], window: Sequence[Statement]
) -> list[Statement]:
    """What stays, though it has the request's keys or words."""
    spared = [each.entry for each in findings if each.relation == "both"]
    spared += (e for e in others if e.status != "superseded" and {request.kin, request.slot} & {*e.keys})
    later = (each for each in window if each.turn == request.turn or order(each) > order(request))
    return [*(each for entry in spared for each in entry.statements), *later]


def _is_settled(claim: Claim, hearing: Hearing, targets: Sequence[Entry]) -> bool:
    if hearing == "judged" or (hearing != "unconfirmed" and claim.attribute == EVERYTHING):
        return True
    return hearing == "no_model" and bool(claim.cites or (targets and claim.attribute != HEALTH))


async def _likely(
    workspace: Workspace, request: Statement, claim: Claim, entries: Sequence[Entry]
) -> list[Entry]:
    """Those that it names or shares words or a topic with. Unless it gives a value, those near it in meaning too."""
    near = set() if claim.value else await _near(workspace, derive(workspace.scope, [request])[0])
    words = words_of(claim.value or claim.text) - words_of(claim.subject)
    topics = () if claim.value or claim.cites else (claim.attribute, *claim.text.split())

    def is_likely(entry: Entry) -> bool:
        said = f"{entry.text} {entry.attribute}"
        by_words = 2 * len(words & words_of(said)) >= len(words) > 0
        is_vital = claim.attribute == HEALTH and entry.importance == 1 and not entry.first.slot
        return entry.id in near or named(claim, entry) or by_words or is_vital or touches([said], topics)

    return list(filter(is_likely, entries))


async def _near(workspace: Workspace, request: Entry) -> set[str]:
    """The ids of the nearest few. For health, of all that are nearer to that than to the rest of life."""
    store, scope, staged = workspace.store, workspace.scope, list(workspace.writes.values())
    if request.attribute != HEALTH:
        [nearest] = await store.similar(scope, [request], LIKELY_NEAREST, staged)
        return {each.id for each, cosine in nearest if cosine >= LIKELY_COSINE}
    drafts = [replace(request, text=text) for text in (_ABOUT_HEALTH, _ABOUT_THE_REST)]
    health, rest = await store.similar(scope, drafts, NEAREST_TO_FORGET, staged)
    to_rest = {each.id: cosine for each, cosine in rest}
    least = min(to_rest.values(), default=0.0)
    return {
        each.id for each, cosine in health if cosine > to_rest.get(each.id, least) and not each.first.slot
    }
