"""Keeping a scope's memories, and the claims on their way to them, free of edited and deleted text.

All of it goes by the whole table of amendments, never by one record, so their order and repeats do not matter.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from afterword import _turn_ids
from afterword._erasure import reached
from afterword.memory import Entry, Mention
from afterword.ports import Case
from afterword.records import Scope
from afterword.rules import _withdrawal, changes
from afterword.rules.derive import derive
from afterword.rules.mentions import key
from afterword_streams.consolidate import archive
from afterword_streams.consolidate.extractions import Job
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.log.amendments import Amendments

Readings = Mapping[str, str]
"""By the id of a turn's text, the stamp of its newest reading."""


async def withdraw(workspace: Workspace, amendments: Amendments, newest: Readings) -> Counter[str]:
    """Stage the removal of all that rests on amended text, or on a reading older than the `newest`."""
    scope, entries = workspace.scope, await workspace.everything()
    is_void = _void_test(scope, amendments)
    gone = _withdrawal.withdrawn(entries, lambda each: is_void(each) or _is_outdated(each, newest))
    if not gone:
        return Counter()
    before = [entry for chain in _chains(entries) if _holds(chain, gone) for entry in chain]
    kept = [*_places(scope, amendments, before, gone), *_withdrawal.remaining(before, gone)]
    writes = changes.difference(before, derive(scope, {each.id: each for each in kept}.values()))
    memories = {entry.id for entry in before if entry.status != "removed"}
    workspace.stage(writes)
    removed = sum(each.status == "removed" and each.id in memories and not each.moved_to for each in writes)
    return +Counter({"operations:withdraw": removed})


async def withdraw_if_written(workspace: Workspace, amendments: Amendments) -> Counter[str]:
    """Mentions also come by commands: from upkeep, from another generation, or from a merged user."""
    if any(amendments.void_any(workspace.scope, each.mentions) for each in workspace.writes.values()):
        return await withdraw(workspace, amendments, {})
    return Counter()


async def bring_up_to_date(workspace: Workspace, amendments: Amendments, job: Job) -> Counter[str]:
    """Take from a job what no longer stands, and from the memories what the job replaces.

    If that changes its questions for the arbiter, they are asked again.
    """
    counts: Counter[str] = Counter()
    if not amendments.count:
        return counts
    scope, found = workspace.scope, job.extraction
    stale = is_stale(amendments, job)
    if stale:
        job.extraction = found = replace(found, claims=amendments.standing(found))
        job.mentions = Job.of(job.offset, found, job.policy).mentions
    sessions = {each.evidence.session_id or "" for each in found.claims}
    if stale or found.rereads or any(map(amendments.may_touch, sessions)):
        stored = [mention for entry in await workspace.everything() for mention in entry.mentions]
        newest = _newest([*found.rereads, *(each.claim.evidence.event_id for each in stored if each.claim)])
        counts = await withdraw(workspace, amendments, newest)
        notes = [m for entry in await workspace.everything() for m in entry.mentions if m.act == "note"]
        placed = (_withdrawal.in_place(each, notes) for each in job.mentions)
        job.mentions = [m for m in placed if not (amendments.void(scope, m.claim) or _is_outdated(m, newest))]
    if stale:
        counts += job.ruling.counts if job.ruling else Counter()
        job.ruling, job.cases, job.drafts = None, [], []
    return counts


def is_stale(amendments: Amendments, job: Job) -> bool:
    """Whether its claims, or the memories that it would show to the arbiter, hold text that no longer stands."""
    if not amendments.count:
        return False
    scope = job.extraction.scope
    return amendments.standing(job.extraction) != job.extraction.claims or any(
        _shows_void(scope, amendments, case) for _, case in job.cases
    )


def _shows_void(scope: Scope, amendments: Amendments, case: Case) -> bool:
    return any(amendments.void_any(scope, each.mentions) for each in case.candidates)


def _newest(ids: Sequence[str]) -> Readings:
    return {_turn_ids.whole(id): _turn_ids.reading(id) for id in sorted(ids, key=_turn_ids.reading)}


def _is_outdated(mention: Mention, newest: Readings) -> bool:
    if mention.claim is None or not newest:
        return False
    id = mention.claim.evidence.event_id
    return _turn_ids.reading(id) < newest.get(_turn_ids.whole(id), "")


def _void_test(scope: Scope, amendments: Amendments) -> Callable[[Mention], bool]:
    @cache
    def keys() -> dict[str, int]:
        """The keys of amended turns and sessions, each with the time up to which it is void."""
        found: dict[str, int] = {}
        for row in sorted(amendments.of_user(scope), key=lambda each: each.said_us):
            ids = {row.root, _turn_ids.edited(row.root, row.version)} if row.root else ()
            void = [id for id in ids if amendments.fate(scope, row.session_id, id, 2**62, 2**62)]
            for each in amendments.family(scope):
                found |= {key(each, "turn", id): 2**62 for id in void}
                found |= {} if row.root else {key(each, "session", row.session_id): row.said_us}
        return found

    def is_void(mention: Mention) -> bool:
        if mention.claim or mention.act not in ("assert", "retract"):
            return amendments.void(scope, mention.claim)
        # What was forgotten has only keys left, and still ends what was said before it.
        until = (keys()[each] for each in (mention.turn, mention.session) if each in keys())
        return any(reached(mention.said_us, mention.sent_us, each) for each in until)

    return is_void


def _chains(entries: Sequence[Entry]) -> list[list[Entry]]:
    return archive.chains([archive.restored(each) for each in entries if each.mentions])


def _holds(chain: Sequence[Entry], ids: set[str]) -> bool:
    return any(each.id in ids for entry in chain for each in entry.mentions)


def _places(scope: Scope, amendments: Amendments, entries: Sequence[Entry], gone: set[str]) -> list[Mention]:
    lost = [(m, m.claim.evidence) for entry in entries for m in entry.mentions if m.id in gone and m.claim]
    return [
        place
        for mention, said in lost
        if amendments.fate(scope, said.session_id or "", said.event_id, said.said_us, said.sent_us)
        == "edited"
        and (place := _withdrawal.place_of(scope, mention))
    ]
