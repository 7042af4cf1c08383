"""From an `edit` or a `delete` event to its records: one `Amendment`, and what the windower needs to hear of it."""

from collections.abc import Sequence

from msgspec.structs import replace

from afterword import _turn_ids
from afterword.records import Scope
from afterword.text import digest
from afterword_core.records import Amendment, Said, Tick
from afterword_streams.intake.formats.event import Event, fingerprint
from afterword_streams.intake.formats.items import to_item
from afterword_streams.intake.formats.messages import SPEAKING_ROLES
from afterword_streams.log.merges import Merges
from afterword_streams.log.protocol import Outgoing, addressed


def said_of(event: Event, record_us: int, offset: int = 0, stamped_us: int | None = None) -> Said:
    """The text of a turn or of an edit, under the id that it has from here on."""
    said = to_item(replace(event, type="turn"), record_us, offset, stamped_us)
    assert isinstance(said, Said)
    if event.type == "edit":
        # With no time of its own an edit is new each time, since a text may be changed and then changed back.
        sent = event.sent_us or f"{record_us if stamped_us is None else stamped_us}:{offset}"
        version = digest(fingerprint(event), "" if event.timestamp else str(sent), size=8)
        said.turn.id = _turn_ids.edited(said.turn.id, version)
    return said


def amendment_of(event: Event, record_us: int, offset: int = 0, stamped_us: int | None = None) -> Amendment:
    """A delete that names no role is for both, since some platforms give a question and its answer one id."""
    roles = [event.role] if event.role else ["user", "assistant"]
    turns = [said_of(replace(event, role=role), record_us, offset, stamped_us).turn for role in roles]
    first = turns[0]
    return Amendment(
        event.scope,
        event.session_id or "",
        min(first.said_us, first.sent_us) if event.type == "delete" else first.said_us,
        first.sent_us,
        tuple(_turn_ids.root(each.id) for each in turns) if event.turn_id else (),
        _turn_ids.version(first.id),
        event.namespace,
        is_reply=bool(event.turn_id) and event.role == "assistant",
    )


def for_other_ids(amended: Sequence[Said | Amendment], merges: Merges, partitions: int) -> list[Outgoing]:
    """A turn may have been sent under any of a merged user's ids. So each gets a copy, which is not counted."""
    return [
        addressed(scope, partitions, _copy(each, scope))
        for each in amended
        for scope in merges.family(each.scope)
        if scope != each.scope
    ]


def _copy(item: Said | Amendment, scope: Scope) -> Said | Tick:
    if isinstance(item, Amendment):
        return Tick(deleted=replace(item, scope=scope))
    return replace(item, scope=scope, turn=replace(item.turn, id=_turn_ids.as_context(item.turn.id)))


def changes_nothing(event: Event) -> bool:
    """For a system's or a tool's turn, which was never taken in."""
    return bool(event.turn_id and event.role and event.role not in SPEAKING_ROLES)
