"""Applying one window's claims: by rules, or after one question to the arbiter."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Scope
from afterword_core.entries import (
    Entry,
    Forget,
    Link,
    Mention,
    Statement,
)
from afterword_core.ports import Case, Relation, Ruling
from afterword_core.records import Extraction
from afterword_core.rules import changes, disputes
from afterword_core.rules.mentions import mentions_of
from afterword_core.rules.merging import said_under
from afterword_streams.consolidate import answers, chat_forgets, off_record, questions
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.trace.doubts import Doubt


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
    workspace: Workspace, job: Job, erased_until_us: int, ask: bool, undecided: Sequence[Entry]
) -> Counter[str] | None:
    """Stage the job's claims. Or stage nothing, fill `job.cases` and return None, if the arbiter is needed."""
    mentions = [each for each in job.mentions if not changes.erased(each, erased_until_us)]
    fresh = [
        each
        for each in await _not_yet_cited(workspace, mentions)
        if not changes.erased(each, erased_until_us)
    ]
    counts = Counter({"operations:noop": len(mentions) - len(fresh)})
    fresh, withheld, off_record_marks = await off_record.sift(workspace, fresh)
    if ask and not job.ruling:
        await workspace.meet(fresh)
        job.drafts, job.cases = await questions.about(workspace, fresh, undecided)
        if job.cases:
            return None
    ruling = job.ruling or Ruling()
    checks = {job.cases[case][0]: answer for case, answer in ruling.checks.items()}
    kept, job.doubts = answers.checked(workspace.scope, fresh, checks, job.policy)
    verdicts = await _verdicts(workspace, job, ruling)
    requests = [each for each in kept if chat_forgets.is_request(each)]
    said = [each for each in kept if each not in requests]
    counts += await workspace.add(await answers.linked(workspace, said, verdicts))
    job.doubts += [Doubt(each.id, "unanswered", "off_record") for each in withheld]
    job.decided = [*off_record_marks]
    if off_record_marks:
        await workspace.add(off_record_marks)
    for request in requests:
        marks = await chat_forgets.marks(workspace, request, verdicts.get(request.id, []), said)
        job.decided += marks
        await workspace.add(marks)
        counts["operations:forget"] += len(marks[1:])
    counts.update(f"refused:{each.refused}" for each in job.doubts if each.refused)
    return counts + ruling.counts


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
        if each.turn not in cited and each.id not in applied
    ]


def _as_first_said(mention: Statement, first: Mention | None) -> Statement:
    """A forget covers what was said before it, and a turn with no time of its own is dated anew when it is resent."""
    if first is None or mention.claim is None or mention.said_us <= first.said_us:
        return mention
    evidence = replace(mention.claim.evidence, said_us=first.said_us, sent_us=first.sent_us)
    claim = replace(mention.claim, evidence=evidence)
    return replace(mention, said_us=first.said_us, sent_us=first.sent_us, claim=claim)


async def _verdicts(
    workspace: Workspace, job: Job, ruling: Ruling
) -> dict[str, list[tuple[Entry, Relation]]]:
    """By mention id. A verdict is dropped if the memory that it judged has changed since."""
    found: dict[str, list[tuple[Entry, Relation]]] = {}
    for verdict in ruling.verdicts:
        id, case = job.cases[verdict.case]
        judged = case.candidates[verdict.candidate]
        if "no" not in ruling.checks.get(verdict.case, ()) and await job.still_holds(workspace, judged):
            found.setdefault(id, []).append((judged, verdict.relation))
    return found
