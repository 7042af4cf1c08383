"""Applying one window's claims: by rules, or after one question to the arbiter."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from afterword.memory import Entry, Mention
from afterword.policy import Policy
from afterword.ports import Case, Ruling
from afterword.records import Extraction
from afterword.rules import changes, disputes
from afterword.rules.mentions import mentions_of
from afterword_streams.consolidate.workspace import Workspace


@dataclass(eq=False)
class Job:
    """One record of `extractions`, until it is applied."""

    offset: int
    extraction: Extraction
    mentions: list[Mention]
    drafts: list[Entry] = field(default_factory=list)
    """The memories that it would add. While the arbiter is asked, later windows are compared with these too."""
    cases: list[tuple[str, Case]] = field(default_factory=list)
    """Its questions for the arbiter, each with the id of the mention that it is about."""
    ruling: Ruling | None = None

    @classmethod
    def of(cls, offset: int, found: Extraction, policy: Policy) -> "Job":
        mentions = mentions_of(
            found.scope, found.claims, policy, "extracted", found.model, found.prompt_version
        )
        return cls(offset, found, mentions)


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
    if job.ruling:
        fresh = await _with_verdicts(workspace, fresh, job, job.ruling)
        counts += job.ruling.counts
    change = await workspace.plan(fresh)
    if ask and not job.ruling:
        job.drafts = [entry for entry in change.unplaced if disputes.open_question(entry)]
        job.cases = await _cases(workspace, job.drafts, change.writes, undecided)
        if job.cases:
            return None
    return counts + workspace.accept(change)


async def _not_yet_cited(workspace: Workspace, mentions: Sequence[Mention]) -> list[Mention]:
    """The first extraction of a turn stands, so a second one changes nothing however it is worded."""
    entries = await workspace.find(mention.turn for mention in mentions)
    stored = [mention for entry in entries for mention in entry.mentions]
    cited = {mention.turn for mention in stored if mention.claim}
    forgotten = {mention.turn: mention for mention in stored if not mention.claim}
    return [_as_first_said(each, forgotten.get(each.turn)) for each in mentions if each.turn not in cited]


def _as_first_said(mention: Mention, first: Mention | None) -> Mention:
    """A forget covers what was said before it, and a turn with no time of its own is dated anew when it is resent."""
    if first is None or mention.claim is None or mention.said_us <= first.said_us:
        return mention
    evidence = replace(mention.claim.evidence, said_us=first.said_us, sent_us=first.sent_us)
    claim = replace(mention.claim, evidence=evidence)
    return replace(mention, said_us=first.said_us, sent_us=first.sent_us, claim=claim)


async def _cases(
    workspace: Workspace, drafts: Sequence[Entry], writes: Sequence[Entry], undecided: Sequence[Entry]
) -> list[tuple[str, Case]]:
    if not drafts:
        return []
    # The arbiter is not asked to compare two claims of one window, nor about a memory that the rules just ended.
    settled = {entry.id for entry in writes if entry.status != "current"} | {draft.id for draft in drafts}
    among = [*workspace.writes.values(), *undecided]
    cases = []
    for draft, near in zip(
        drafts,
        await workspace.store.similar(workspace.scope, drafts, disputes.NEIGHBOURS, among),
        strict=True,
    ):
        if candidates := disputes.candidates(draft, [each for each in near if each.entry.id not in settled]):
            cases.append((draft.mentions[0].id, Case(draft.claims[0], candidates)))
    return cases[: disputes.MAX_CASES]


async def _with_verdicts(
    workspace: Workspace, mentions: Sequence[Mention], job: Job, ruling: Ruling
) -> list[Mention]:
    """A verdict is dropped if the memory that it judged has changed since."""
    by_id = {mention.id: mention for mention in mentions}
    for verdict in ruling.verdicts:
        id, case = job.cases[verdict.case]
        judged = case.candidates[verdict.candidate]
        if id in by_id and disputes.unchanged(judged, await workspace.resolve(judged.id)):
            by_id[id] = disputes.link(by_id[id], judged, verdict.relation)
    return list(by_id.values())
