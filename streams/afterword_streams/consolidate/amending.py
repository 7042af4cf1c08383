"""Keeping a scope's memories, and the claims on their way to them, free of edited and deleted text.

All of it goes by the whole table of amendments, never by one record, so their order and repeats do not matter.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import product

from msgspec.structs import replace

from afterword import _turn_ids
from afterword.records import Claim, Scope
from afterword_core.entries import (
    Assertion,
    Entry,
    Mention,
    Note,
    Retraction,
)
from afterword_core.erasure import reached
from afterword_core.ports import Case
from afterword_core.records import Extraction
from afterword_core.rules import changes, withdrawal
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import key
from afterword_streams.consolidate import archive
from afterword_streams.consolidate.extractions import Job
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.log.amendments import ALWAYS, Amendments

Readings = Mapping[str, str]
"""By the id of a turn's text, the stamp of its newest reading."""


async def withdraw(
    workspace: Workspace, amendments: Amendments, newest: Readings, reread: Sequence[Mention] = ()
) -> Counter[str]:
    """Stage the removal of all that rests on amended text, or on a reading older than the `newest`.

    What the `reread` mentions only say again stays.
    """
    scope, entries = workspace.scope, await workspace.everything()
    is_void = _void_test(scope, amendments)
    same = withdrawal.confirmed((each for entry in entries for each in entry.mentions), reread)
    gone = withdrawal.withdrawn(
        entries, lambda each: is_void(each) or _is_outdated(scope, same.get(each.id, each), newest)
    )
    if not (touched := gone | same.keys()):
        return Counter()
    before = [entry for chain in _chains(entries) if _holds(chain, touched) for entry in chain]
    renewed = [replace(entry, mentions=tuple(same.get(m.id, m) for m in entry.mentions)) for entry in before]
    kept = [*_places(scope, amendments, before, gone), *withdrawal.remaining(renewed, gone)]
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
        await workspace.add(_reading_notes(scope, found))
        readings = (
            withdrawal.reading_in(m) for entry in await workspace.everything() for m in entry.mentions
        )
        newest = dict(sorted(filter(None, readings)))
        counts = await withdraw(workspace, amendments, newest, job.mentions if found.rereads else ())
        notes = [m for entry in await workspace.everything() for m in entry.mentions if isinstance(m, Note)]
        placed = (withdrawal.in_place(each, notes) for each in job.mentions)
        job.mentions = [
            m for m in placed if not (amendments.void(scope, m.claim) or _is_outdated(scope, m, newest))
        ]
    if stale:
        counts += job.ruling.counts if job.ruling else Counter()
        job.ruling, job.cases, job.drafts = None, [], []
    return counts


def is_stale(amendments: Amendments, job: Job) -> bool:
    """Whether its claims, or the memories that it would show to the arbiter, hold text that no longer stands."""
    if not amendments.count:
        return False
    scope = job.scope
    return amendments.standing(job.extraction) != job.extraction.claims or any(
        _shows_void(scope, amendments, case) for _, case in job.cases
    )


def _shows_void(scope: Scope, amendments: Amendments, case: Case) -> bool:
    return any(amendments.void_any(scope, each.mentions) for each in case.candidates)


def _reading_notes(scope: Scope, found: Extraction) -> list[Mention]:
    return [
        withdrawal.reading_note(
            scope, _text_of(found.scope.user_id, id), _turn_ids.reading(id), found.last_sent_us
        )
        for id in found.rereads
    ]


def _is_outdated(scope: Scope, mention: Mention, newest: Readings) -> bool:
    if note := withdrawal.reading_in(mention):
        return note[1] < newest.get(note[0], "")
    if mention.claim is None or not newest:
        return False
    user_id, id = _source(scope, mention.claim)
    return _turn_ids.reading(id) < newest.get(_text_of(user_id, id), "")


def _source(scope: Scope, claim: Claim) -> tuple[str, str]:
    return claim.evidence.user_id or scope.user_id, claim.evidence.event_id


def _text_of(user_id: str, id: str) -> str:
    """An edit is one text under all ids of a merged user. Two of those may also have turns with the same id."""
    return _turn_ids.whole(id) if _turn_ids.version(id) else f"{_turn_ids.root(id)} {user_id}"


def _void_test(scope: Scope, amendments: Amendments) -> Callable[[Mention], bool]:
    @cache
    def keys() -> dict[str, int]:
        """The keys of amended turns and sessions, each with the time up to which it is void."""
        found: dict[str, int] = {}
        for row, each in product(amendments.of_user(scope), amendments.family(scope)):
            for deleted in amendments.of_turn(each, row.session_id):
                found[key(each, "session", row.session_id)] = deleted.said_us
            for id in (row.root, _turn_ids.edited(row.root, row.version)) if row.root else ():
                if amendments.fate(each, row.session_id, id, ALWAYS, ALWAYS):
                    found[key(each, "turn", id)] = ALWAYS
        return found

    def is_void(mention: Mention) -> bool:
        if mention.claim or not isinstance(mention, Assertion | Retraction):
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
        and (place := withdrawal.place_of(scope, mention))
    ]
