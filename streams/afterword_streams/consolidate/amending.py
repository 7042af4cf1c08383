"""Keeping a scope's memories, and the claims on their way to them, to what the ledger says stands.

All of it goes by the whole ledger, never by one record, so the order and repeats of its records do not matter.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from afterword.records import Claim, Scope
from afterword_core.entries import Entry, Mention, Note, Statement, mentions_in, statements_in
from afterword_core.records import Extraction, Withheld
from afterword_core.rules import readings, withdrawal
from afterword_core.rules.mentions import key
from afterword_core.turns import TurnId
from afterword_streams.consolidate.extractions import Job
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.ledger.standing import Ledger, rewritten

Readings = Mapping[str, str]
"""By the id of a turn's text, the stamp of its newest reading."""


async def withdraw(
    workspace: Workspace,
    ledger: Ledger,
    newest: Readings | None = None,
    reread: Sequence[Mention] = (),
    replaced: Collection[str] = (),
) -> Counter[str]:
    """Stage the removal of all that does not stand, is `replaced`, or rests on a reading older than the `newest`.

    What the `reread` mentions only say again stays.
    """
    scope, entries, stands = workspace.scope, await workspace.everything(), ledger.mentions(workspace.scope)
    same = withdrawal.confirmed((each for entry in entries for each in entry.mentions), reread)

    def standing(each: Mention) -> Mention | None:
        if each.id in same:
            return each
        return None if each.id in replaced or _is_outdated(scope, each, newest or {}) else stands(each)

    changed = withdrawal.changed(entries, standing)
    writes = rewritten(scope, entries, same | changed, _places(scope, ledger, entries, changed))
    workspace.stage(writes)
    memories = {each.id: each for each in entries if each.status != "removed"}
    gone = (memories[e.id] for e in writes if e.status == "removed" and e.id in memories and not e.moved_to)
    return Counter("operations:erase" if _is_erased(ledger, each) else "operations:withdraw" for each in gone)


async def withdraw_if_written(workspace: Workspace, ledger: Ledger) -> Counter[str]:
    """Mentions also come by commands: from upkeep, from another generation, or from a merged user."""
    if workspace.scope.group:
        await workspace.join({id for each in mentions_in(workspace.writes.values()) for id in each.authors})
    whole = all(map(ledger.is_whole, workspace.writes.values()))
    return Counter() if whole else await withdraw(workspace, ledger)


async def withdraw_if_reread(workspace: Workspace, ledger: Ledger) -> Counter[str]:
    """A merged user's memories may come after a newer reading of their turns."""
    newest = _newest_readings(await workspace.everything())
    return await withdraw(workspace, ledger, newest) if newest else Counter()


async def withdraw_if_cited(workspace: Workspace, ledger: Ledger, opted_out: Withheld) -> Counter[str]:
    """Nearly always nothing was read of such a turn, which one lookup shows."""
    scope, roots = workspace.scope, opted_out.turns
    texts = [each for each in ledger.rows.marks(scope, opted_out.session_id).values() if each.root in roots]
    keys = (key(place, "turn", str(each)) for place in ledger.merges.family(scope) for each in texts)
    return await withdraw(workspace, ledger) if await workspace.find(keys) else Counter()


async def forgotten_turns(workspace: Workspace, now_us: int) -> list[Withheld]:
    """The turns whose claims lose their text by the staged writes."""
    scope, written = workspace.scope, workspace.writes
    wordless = {each.id for entry in written.values() for each in entry.mentions if each.claim is None}
    roots: dict[str, set[str]] = defaultdict(set)
    for entry in await workspace.store.get(scope, list(written)) if wordless else ():
        for said in (each.claim.evidence for each in entry.mentions if each.claim and each.id in wordless):
            roots[said.session_id or ""].add(TurnId.of(said.event_id).root)
    return [Withheld(scope, id, now_us, now_us, tuple(sorted(roots[id])), "forgotten") for id in roots]


async def bring_up_to_date(workspace: Workspace, ledger: Ledger, job: Job) -> Counter[str]:
    """Take from a job what no longer stands, and from the memories what the job replaces.

    If that changes its questions for the arbiter, they are asked again.
    """
    counts: Counter[str] = Counter()
    scope, found = workspace.scope, job.extraction
    if scope.group and (claims := list(map(workspace.keyed, found.claims))) != found.claims:
        job.extraction = found = replace(found, claims=claims)
        job.mentions = Job.of(job.offset, found, job.policy).mentions
    if not ledger.concerns(scope):
        return counts
    if stale := is_stale(ledger, job):
        job.extraction = found = ledger.standing(found) or found
        job.mentions = Job.of(job.offset, found, job.policy).mentions
        counts += job.ruling.counts if job.ruling else Counter()
        job.ruling, job.cases, job.drafts = None, [], []
    sessions = {found.session_id, *(each.evidence.session_id or "" for each in found.claims)}
    if stale or found.rereads or any(ledger.rows.acts(scope, each) for each in sessions):
        await workspace.add(_reading_notes(scope, found))
        keys = [key for each in job.mentions for key in _texts(scope, each)]
        entries = await (workspace.everything() if stale or found.rereads else workspace.find(keys))
        newest = _newest_readings(entries)
        if stale or found.rereads:
            counts += await withdraw(workspace, ledger, newest, job.mentions if found.rereads else ())
        notes = [
            each for entry in await workspace.find(keys) for each in entry.mentions if isinstance(each, Note)
        ]
        placed = (withdrawal.in_place(each, notes) for each in job.mentions)
        job.mentions = [m for m in placed if ledger.mention(scope, m) and not _is_outdated(scope, m, newest)]
        if not stale and (stopgaps := await _stopgaps(workspace, ledger, job)):
            counts += await withdraw(workspace, ledger, replaced=stopgaps)
    return counts


def is_stale(ledger: Ledger, job: Job) -> bool:
    """Whether its claims, or the memories that it would show to the arbiter, hold text that no longer stands."""
    shown = (each for _, case in job.cases for each in case.candidates)
    reviewed = job.mentions if job.extraction.review else ()
    if any(ledger.mention(job.scope, each) is not each for each in reviewed):
        return True
    return ledger.concerns(job.scope) and (
        ledger.standing(job.extraction) != job.extraction or not all(map(ledger.is_whole, shown))
    )


async def _stopgaps(workspace: Workspace, ledger: Ledger, job: Job) -> set[str]:
    """The ids of the stored statements of the job's turns that were due to be read again, and that it reads otherwise.

    They lost a turn that they drew on, or are of an edit that came before its turn. A second reading has a stamp
    that replaces them. But a backup may hold them, and after a restore their turns are read as if for the first time.
    """
    found = job.extraction
    texts = {id: _text_of(found.scope.user_id, id) for id in map(TurnId.of, found.turn_ids) if not id.context}
    stamped = _newest_readings(await workspace.find(texts.values()))
    turns = {key(found.scope, "turn", str(id)) for id in texts if texts[id] not in stamped}
    stored = [
        (each, each.claim)
        for each in statements_in(mentions_in(await workspace.find(turns)))
        if each.turn in turns and each.claim and readings.turn_of(each) and not each.promoted_us
    ]

    def is_due(each: Statement, claim: Claim) -> bool:
        if claim.fell_back or ledger.claim(workspace.scope, claim) is not claim:
            return (each.turn, claim.text) not in {(m.turn, m.claim and m.claim.text) for m in job.mentions}
        earlier = (m for m in job.mentions if m.turn == each.turn and m.said_us < each.said_us)
        return bool(_id(claim).version) and any(earlier)

    due = {each.turn for each, claim in stored if is_due(each, claim)}
    return {each.id for each, _ in stored if each.turn in due}


def _newest_readings(entries: Sequence[Entry]) -> Readings:
    return dict(sorted(filter(None, (withdrawal.reading_in(m) for e in entries for m in e.mentions))))


def _is_erased(ledger: Ledger, entry: Entry) -> bool:
    return any(ledger.erased(entry.scope, m.said_us, m.sent_us, *m.authors[:1]) for m in entry.mentions)


def _reading_notes(scope: Scope, found: Extraction) -> list[Mention]:
    return [
        withdrawal.reading_note(scope, _text_of(found.scope.user_id, id), id.reading, found.last_sent_us)
        for id in map(TurnId.of, found.rereads)
    ]


def _is_outdated(scope: Scope, mention: Mention, newest: Readings) -> bool:
    if note := withdrawal.reading_in(mention):
        return note[1] < newest.get(note[0], "")
    if mention.claim is None or not newest:
        return False
    return _id(mention.claim).reading < newest.get(_texts(scope, mention)[0], "")


def _id(claim: Claim) -> TurnId:
    return TurnId.of(claim.evidence.event_id)


def _texts(scope: Scope, mention: Mention) -> tuple[str, str]:
    """How notes name, and are found by, the text that a mention quotes and its turn."""
    if (claim := mention.claim) is None:
        return "", ""
    return _text_of(claim.evidence.user_id or scope.user_id, _id(claim)), _id(claim).root


def _text_of(user_id: str, id: TurnId) -> str:
    """An edit is one text under all ids of a merged user. Two of those may also have turns with the same id."""
    return str(id.text) if id.version else f"{id.root} {user_id}"


def _places(
    scope: Scope, ledger: Ledger, entries: Sequence[Entry], changed: Mapping[str, Mention | None]
) -> list[Mention]:
    """When each edited turn was said, for an edit that can learn it only from the memory."""
    lost = [(m, m.claim.evidence) for e in entries for m in e.mentions if m.claim and m.id in changed]
    return [
        place
        for mention, said in lost
        if ledger.fate_of(scope, said.session_id or "", TurnId.of(said.event_id), said.said_us, said.sent_us)
        == "edited"
        and (place := withdrawal.place_of(scope, mention))
    ]
