"""The one path of every write: new statements are checked and compared, by the arbiter or else by the rules.

A window's claims take it before they are stored. What a command, an import or a merge brings is stored by the rules
at once, so that it waits for no model, and is marked `unjudged`. A *review* on `extractions` then takes it down the
same path, and it is stored again as it was judged.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Scope
from afterword_core.entries import Entry, Forget, Link, Mention, Statement, mentions_in, statements_in
from afterword_core.ports import Case, Ruling
from afterword_core.records import Extraction
from afterword_core.rules import disputes, readings
from afterword_core.rules.disputes import Finding
from afterword_core.rules.forget_requests import is_outrun, is_request, wide_keys
from afterword_core.rules.keys import UNJUDGED
from afterword_core.rules.mentions import mentions_of, order
from afterword_core.rules.merging import said_under
from afterword_streams.consolidate import answers, forget_requests, off_record, questions
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.trace.index import Doubt

REVIEWED_AT_ONCE = 24


@dataclass(eq=False)
class Job:
    """One record of `extractions`, until it is applied."""

    offset: int
    extraction: Extraction
    mentions: list[Statement]
    drafts: list[Entry] = field(default_factory=list)
    """The memories that it would add. While the arbiter is asked, later windows are compared with these too."""
    cases: list[tuple[str, Case]] = field(default_factory=list)
    """Its questions for the arbiter, each with the id of the mention that it is about."""
    ruling: Ruling | None = None
    policy: Policy = field(default_factory=Policy)
    decided: list[Mention] = field(default_factory=list)
    """The forgets that it came to, which other generations must hear of."""
    doubts: list[Doubt] = field(default_factory=list)
    applied: bool = False
    amended: Counter[str] = field(default_factory=Counter)
    """The counts of what it has replaced, and of any call that an edit or a delete made useless."""

    @classmethod
    def of(cls, offset: int, found: Extraction, policy: Policy) -> "Job":
        job, claims = cls(offset, found, [], policy=policy), found.claims
        if found.moved_to:
            claims = [said_under(each, found.scope.user_id) for each in claims]
        job.mentions = mentions_of(job.scope, claims, policy, "extracted", found.model, found.prompt_version)
        return job

    @property
    def scope(self) -> Scope:
        """Whose memories it adds to."""
        found = self.extraction
        return replace(found.scope, user_id=found.moved_to) if found.moved_to else found.scope

    async def still_holds(self, workspace: Workspace, judged: Entry) -> bool:
        """Whether a candidate is as the arbiter saw it. One of the job's own claims cannot have changed."""
        own = any(judged.id == each.id for each in self.mentions)
        return own or disputes.unchanged(judged, await workspace.resolve(judged.id))


async def apply_extraction(
    workspace: Workspace, job: Job, ask: bool, undecided: Sequence[Entry]
) -> Counter[str] | None:
    """Stage the job's statements. Or stage nothing, fill `job.cases` and return None, if the arbiter is needed."""
    if job.extraction.review:
        return await _review(workspace, job, undecided) if ask else Counter()
    wide = mentions_in(await workspace.find(wide_keys(workspace.scope)[:1]))
    fresh = await _not_yet_cited(workspace, job.mentions)
    fresh = [each for each in fresh if not is_outrun(workspace.scope, each, wide)]
    counts = Counter({"operations:noop": len(job.mentions) - len(fresh)})
    fresh, withheld, off_record_marks = await off_record.sift(workspace, fresh)
    if ask and await _must_ask(workspace, job, fresh, undecided):
        return None
    kept, job.doubts = answers.checked(workspace.scope, fresh, _checks(job), job.policy)
    requests = list(filter(is_request, kept))
    said = [
        each
        for each in kept
        if not (is_request(each) or any(forget_requests.retells(request, each) for request in requests))
    ]
    findings = await _findings(workspace, job, said, ask)
    counts += await workspace.add(await answers.linked(workspace, said, findings))
    job.doubts += [Doubt(each.id, "unanswered", "off_record") for each in withheld]
    job.decided = [*off_record_marks]
    if off_record_marks:
        await workspace.add(off_record_marks)
    for request in requests:
        hearing = _hearing(request, job, ask)
        marks, done = await forget_requests.carry_out(workspace, request, hearing, findings[request.id], said)
        job.decided += marks
        counts += done
    counts.update(f"refused:{each.refused}" for each in job.doubts if each.refused)
    return counts + (job.ruling.counts if job.ruling else Counter())


async def settle_by_rules(workspace: Workspace, *, awaits_model: bool) -> None:
    """Dispute what code doubts about the staged statements that are unjudged. With no model to come, that is all."""
    if not (arrived := _unjudged_in(list(workspace.writes.values()))):
        return
    linked = await answers.linked(workspace, arrived, await questions.guesses(workspace, arrived))
    await _store_again(workspace, linked, unjudged=awaits_model)


async def needs_review(workspace: Workspace) -> bool:
    return bool(await _unjudged(workspace))


async def _review(workspace: Workspace, job: Job, undecided: Sequence[Entry]) -> Counter[str] | None:
    """A review names nothing: it takes whatever is unjudged, so a second one costs nothing."""
    if job.ruling is None:
        job.mentions = (await _unjudged(workspace))[:REVIEWED_AT_ONCE]
    asked = {each.id for each in job.mentions}
    waiting = [
        each for each in _unjudged_in(await workspace.find(m.turn for m in job.mentions)) if each.id in asked
    ]
    if await _must_ask(workspace, job, waiting, undecided):
        return None
    kept, doubts = answers.checked(workspace.scope, waiting, _checks(job), job.policy)
    refused = {each.mention_id for each in doubts if each.refused}
    linked = await answers.linked(workspace, kept, await _findings(workspace, job, kept, ask=True))
    linked += (replace(each, claim=None, held=True) for each in waiting if each.id in refused)
    await _store_again(workspace, linked, unjudged=False)
    counts = Counter(f"refused:{each.refused}" for each in doubts if each.refused)
    return counts + (job.ruling.counts if job.ruling else Counter())


async def _unjudged(workspace: Workspace) -> list[Statement]:
    """Some of them. The store may still show a whole review's worth that this round has judged."""
    return _unjudged_in(await workspace.sample(UNJUDGED, 2 * REVIEWED_AT_ONCE))


def _unjudged_in(entries: Sequence[Entry]) -> list[Statement]:
    return sorted(
        (each for each in statements_in(mentions_in(entries)) if each.unjudged and each.claim), key=order
    )


async def _store_again(workspace: Workspace, mentions: Sequence[Mention], *, unjudged: bool) -> None:
    """The statements take the place of the stored ones with their ids, and the links are added."""
    judged = {each.id: replace(each, unjudged=unjudged) for each in statements_in(mentions)}
    for entry in await workspace.find(each.turn for each in judged.values()):
        if (now := tuple(judged.get(each.id, each) for each in entry.mentions)) != entry.mentions:
            workspace.stage([replace(entry, mentions=now)])
    await workspace.add([judged.get(each.id, each) for each in mentions])


async def _must_ask(
    workspace: Workspace, job: Job, statements: Sequence[Statement], undecided: Sequence[Entry]
) -> bool:
    if job.ruling:
        return False
    await workspace.meet(statements)
    job.drafts, job.cases = await questions.about(workspace, statements, undecided, job.policy)
    return bool(job.cases)


def _checks(job: Job) -> answers.Checks:
    if job.ruling is None or job.ruling.failed:
        return {}
    return {id: job.ruling.checks.get(number, set()) for number, (id, _) in enumerate(job.cases)}


def _hearing(request: Statement, job: Job, ask: bool) -> forget_requests.Hearing:
    if request.claim and request.claim.exchange:
        return "unconfirmed"
    return "no_model" if not ask else "failed" if job.ruling and job.ruling.failed else "judged"


async def _findings(
    workspace: Workspace, job: Job, said: Sequence[Statement], ask: bool
) -> dict[str, list[Finding]]:
    """By id: the verdicts whose memory is still as it was judged, and guesses where a verdict is missing."""
    found: dict[str, list[Finding]] = defaultdict(list)
    ruling = job.ruling or Ruling()
    if ruling.failed or not ask:
        found.update(await questions.guesses(workspace, said))
        return found
    for case, candidate, relation, keeps in ruling.verdicts:
        id, judged = job.cases[case][0], job.cases[case][1].candidates[candidate]
        if "no" not in ruling.checks.get(case, ()) and await job.still_holds(workspace, judged):
            found[id].append(Finding(judged, relation, keeps))
    claims = {each.id: each.claim for each in said}
    for id, asked in job.cases:
        answered = {each.entry.id for each in found[id]}
        stakes = (asked.candidates[position] for position in asked.at_stake)
        left = [each for each in stakes if each.id not in answered and await job.still_holds(workspace, each)]
        found[id] += questions.doubted(claim, left) if (claim := claims.get(id)) else ()
    return found


async def _not_yet_cited(workspace: Workspace, mentions: Sequence[Statement]) -> list[Statement]:
    """The first extraction of a turn stands, so a second one changes nothing however it is worded."""
    entries = await workspace.find(mention.turn for mention in mentions)
    stored = [mention for entry in entries for mention in entry.mentions]
    cited = {mention.turn for mention in stored if mention.claim}
    forgotten = {
        mention.turn: mention for mention in stored if not (mention.claim or isinstance(mention, Link))
    }
    applied = {mention.id for mention in stored if isinstance(mention, Forget)}
    return [
        _as_first_said(each, forgotten.get(each.turn))
        for each in mentions
        if each.turn not in cited and each.id not in applied and not readings.is_blanked(each, stored)
    ]


def _as_first_said(mention: Statement, first: Mention | None) -> Statement:
    """A forget covers what was said before it, and a turn with no time of its own is dated anew when it is resent."""
    if first is None or mention.claim is None or mention.said_us <= first.said_us:
        return mention
    evidence = replace(mention.claim.evidence, said_us=first.said_us, sent_us=first.sent_us)
    claim = replace(mention.claim, evidence=evidence)
    return replace(mention, said_us=first.said_us, sent_us=first.sent_us, claim=claim)
