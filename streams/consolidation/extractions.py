"""Applying one window's claims: by rules, or after one question to the arbiter."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from afterword.memory import Entry, Mention
from afterword.ports import Case, Ruling
from afterword.records import Extraction
from afterword.rules import changes, disputes
from streams.consolidation.workspace import Workspace


@dataclass(eq=False)
class Job:
    offset: int
    extraction: Extraction
    mentions: list[Mention]
    drafts: list[Entry] = field(default_factory=list)
    """What it would add. While the arbiter is asked, later windows are compared with these too."""
    cases: list[tuple[str, Case]] = field(default_factory=list)
    """Each with the id of its mention."""
    ruling: Ruling | None = None


async def apply_extraction(
    workspace: Workspace, job: Job, erased_until_us: int, ask: bool, undecided: Sequence[Entry]
) -> Counter[str] | None:
    """Stage the job's claims. Or stage nothing, fill `job.cases` and return None, if the arbiter is needed."""
    mentions = [each for each in job.mentions if not changes.erased(each, erased_until_us)]
    fresh = await _not_yet_cited(workspace, mentions)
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
    cited = {mention.turn for entry in entries for mention in entry.mentions if mention.claim}
    return [mention for mention in mentions if mention.turn not in cited]


async def _cases(
    workspace: Workspace, drafts: Sequence[Entry], writes: Sequence[Entry], undecided: Sequence[Entry]
) -> list[tuple[str, Case]]:
    if not drafts:
        return []
    # Claims of one window were told apart by the extractor, and what the rules just closed is settled.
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
