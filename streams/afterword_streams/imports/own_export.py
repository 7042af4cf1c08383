"""Reading what `afterword export` printed, in this release or an earlier one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.memory import Memory, Source
from afterword.records import GROUP, Claim, Drawn, Evidence, Scope, signed
from afterword.text import digest, normalise, terms
from afterword.times import DAY, MINUTE, to_us
from afterword_core.labels import as_pairs
from afterword_core.records import Withheld
from afterword_core.rules.imports import Imported
from afterword_core.rules.marks import only_takes_back
from afterword_core.rules.mentions import mention_id
from afterword_extractors.builtin import read_statement
from afterword_streams.imports.target import Target
from afterword_streams.intake.formats.values import Object, as_id, invalid
from afterword_streams.transfer.taken_back import Carried

HELD_AS_BEFORE = "imported"
"""Why a memory waits that was pending where it came from, if the guards here have no reason of their own."""

_CLAIMS_PER_QUOTE = 8


def decode_memory(item: Any) -> Memory:
    try:
        return msgspec.convert(item, Memory)
    except (msgspec.ValidationError, UnicodeError) as error:
        # msgspec quotes a value that it does not know, and that may be a user's text.
        cause, _, path = str(error).rpartition(" - at `$.")
        missing = "missing required field" in str(error)
        detail = f"`{path} has a type or value that is not allowed" if cause and not missing else None
        raise Rejected("invalid_field", detail or (str(error) if missing else "it is not a memory")) from None


def owner_of(memory: Memory) -> str:
    """A group's recap names no user, and rests on a turn of its first member."""
    return memory.user_id or next(iter(memory.members), "")


def read_memories(
    memories: Sequence[tuple[str, Memory]], exports: Sequence[Object], target: Target
) -> Iterator[tuple[str, Imported | Rejected]]:
    """Each comes with its place in the file."""
    earlier: dict[str | None, list[Memory]] = defaultdict(list)
    for _, memory in memories:
        earlier[memory.superseded_by].append(memory)
    of_user = {(str(each.get("tenant_id")), str(each.get("user_id"))): each for each in exports}
    corrects, first_ids = _corrections([memory for _, memory in memories])
    for place, memory in memories:
        try:
            whole_group = of_user.get((memory.tenant_id, ""), {})
            export = of_user.get((memory.tenant_id, owner_of(memory)), whole_group)
            found = _imported(place, memory, export, target)
            found.corrects = corrects.get(memory.id)
            found.rank = _rank(memory, first_ids.get(memory.id, memory.id), found.claim.evidence)
            if not found.corrects and _is_retraction(memory, found.claim, earlier[memory.id]):
                found.claim = replace(found.claim, retracts=True)
            yield place, found
        except Rejected as error:
            yield place, error


def read_taken_back(items: Any, target: Target) -> Iterator[tuple[str, Carried | Rejected]]:
    """A forget's keys hold under its own ids alone. Under others, the withheld turns keep its fact out."""
    try:
        records = msgspec.convert(items, list[Carried])
        for each in records:
            home = each.scope
            user_id = target.user or ("" if home.group else home.user_id)
            scope = target.scope(target.tenant or home.tenant_id, user_id, home.namespace, home.group)
            if isinstance(each, Withheld):
                if home.group:
                    each = replace(each, turns=tuple(signed(root, user_id) for root in each.turns))
                after_us = target.now_us + 1  # So that the file's other memories of these turns stand.
                yield "taken_back", replace(each, scope=scope, said_us=after_us, sent_us=after_us)
            elif not only_takes_back(each.mention) or each.mention.said_us > target.now_us + DAY:
                raise invalid("taken_back")
            elif scope == home:
                yield "taken_back", replace(each, links=[])
    except (msgspec.ValidationError, UnicodeError):
        yield "taken_back", invalid("taken_back")
    except Rejected as error:
        yield "taken_back", error


def _imported(place: str, memory: Memory, export: Object, target: Target) -> Imported:
    user_id = target.user or owner_of(memory)
    scope = target.scope(target.tenant or memory.tenant_id, user_id, memory.namespace, memory.group)
    author = user_id if scope.group and owner_of(memory) else ""
    from_us, _ = target.time(memory.valid_from.isoformat(), "valid_from")
    to = target.time(memory.valid_to.isoformat(), "valid_to")[0] if memory.valid_to else None
    given = memory.sources or [Source(None, None, memory.text, memory.valid_from, memory.tags)]
    sources = sorted(
        (_evidence(each, author, export, target) for each in given), key=lambda each: each.said_us
    )
    claim = Claim(
        memory.text,
        sources[0],
        memory.kind,
        memory.subject,
        memory.attribute,
        memory.value,
        importance=memory.importance,
        happened_on=memory.happened_on,
        expires_us=to_us(memory.expires_at) if memory.expires_at else None,
        held=HELD_AS_BEFORE if memory.status == "pending" else None,
        recap=memory.recap,
    )
    if scope.group and (others := [each for each in memory.members if each != owner_of(memory)]):
        times = sources[0].said_us, sources[0].sent_us
        claim = replace(claim, drew_on=Drawn((), *times, authors=tuple((each, *times) for each in others)))
    # Upkeep wrote it, and its sources are those of the memories that it was made from.
    if from_us > sources[0].said_us or (memory.origin == "agent" and sources[0].session_id):
        id = f"upkeep:{digest(*(each.event_id for each in sources))}"
        evidence = Evidence(id, "", from_us, sources[0].said_us)
        claim = replace(claim, evidence=evidence, cites=tuple(sources), keyed_as=author)
    if (memory.status == "superseded") != (to is not None):
        raise Rejected("invalid_field", "`valid_to` must be set for a superseded memory, and for no other")
    # A repeated retraction whose first source was forgotten is exported as ending before it began.
    to = None if to is None else max(to, from_us)
    made_by = memory.origin, memory.model, memory.prompt_version
    ending = memory.status, to, memory.superseded_by
    return Imported(
        scope, place, memory.id, claim, sources, *made_by, *ending, for_one_member=bool(memory.only_for)
    )


def _evidence(source: Source, author: str, export: Object, target: Target) -> Evidence:
    """A turn gets the id that intake would give it, so that an edit or a delete of that turn finds it."""
    said_us, zone = target.time(source.timestamp.isoformat(), "timestamp")
    if abs(zone := source.zone_minutes or zone) >= DAY // MINUTE:
        raise invalid("zone_minutes")
    session_id, turn_id = as_id(source.session_id, "session_id"), as_id(source.turn_id, "turn_id")
    if session_id and turn_id:
        id = digest(session_id, "turn", "user", turn_id)
    else:
        id = digest("import", str(said_us), turn_id or "")
    said = Evidence(
        signed(id, author),
        source.quote,
        said_us,
        target.now_us,
        session_id,
        turn_id,
        0,
        zone,
        as_pairs(source.tags),
    )
    # Exports from before `taken_back` do not say which quotes are from an edit.
    if turn_id and export.get("exported_at") and (source.version or "taken_back" not in export):
        return replace(said, exported_us=target.time(export["exported_at"], "exported_at")[0])
    return said


def _id_at_home(memory: Memory, *parts: str) -> str:
    """The id that these parts give in the scope that the memory was exported from."""
    owner = GROUP + memory.group if memory.group else memory.user_id
    return mention_id(Scope(memory.tenant_id or "-", owner or "-", memory.namespace), *parts)


def _rank(memory: Memory, id: str, first: Evidence) -> int | None:
    quoted = first.event_id, normalise(first.quote)
    return next(
        (n for n in range(1, _CLAIMS_PER_QUOTE + 1) if _id_at_home(memory, *quoted, str(n)) == id), None
    )


def _corrections(memories: Sequence[Memory]) -> tuple[dict[str, str], dict[str, str]]:
    """By id, the version that each correction replaced, and the id that each corrected memory first had.

    The newest correction takes over a memory's id, and the first version gets an id that is made from it.
    """
    by_id = {each.id: each for each in memories}
    corrects, first_ids = {}, {}
    for newest in memories:
        if (version := by_id.get(_id_at_home(newest, newest.id, "corrected"))) is None:
            continue
        first_ids[version.id] = newest.id
        while version is not newest and (after := by_id.get(version.superseded_by or "")):
            if after.id in corrects or after.id in first_ids:
                break
            corrects[after.id], version = version.id, after
    return corrects, first_ids


def _is_retraction(memory: Memory, claim: Claim, superseded: Sequence[Memory]) -> bool:
    """An export does not mark them. One that is only history ends as it begins."""
    if memory.valid_to and memory.valid_to <= memory.valid_from and memory.superseded_by is None:
        return True
    if not memory.attribute or memory.kind == "episode":
        return False
    ends_its_own_value = any(
        each.attribute == memory.attribute and terms(each.value) == terms(memory.value) for each in superseded
    )
    endings = [each for each in read_statement(claim.text, claim.evidence) if each.retracts]
    return ends_its_own_value or any(
        (each.attribute, terms(each.value)) == (memory.attribute, terms(memory.value)) for each in endings
    )
