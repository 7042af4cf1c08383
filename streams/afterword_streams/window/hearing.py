"""Noting each turn in the ledger as it first comes, and recognising it when it comes again."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from afterword.records import Scope, Turn, author_of, signed
from afterword.text import digest
from afterword_core.records import Amendment, Hearing, Hearings, LogItem, Merge, Said, Skipped, Withheld
from afterword_core.turns import TurnId, name_hash, name_hashes_in, stem_hash, text_hash
from afterword_streams.intake.formats.items import id_of_turn
from afterword_streams.ledger.rows import UNREAD, LedgerRecord
from afterword_streams.ledger.standing import Ledger
from afterword_streams.log.protocol import Record, partition_of
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease
from afterword_streams.runtime.tasks import SLICE_TURNS, in_slices

_FOLLOW_SECONDS = 60
"""What this stage notes is in its table at once. Reading it back only spares the next start."""
_FOR_GOOD = "opted_out", "deleted"
_BySession = dict[tuple[Scope, str], list[Hearing]]


def was_a_repeat(ledger: Ledger, scope: Scope, turn: Turn) -> bool:
    """For a turn that was counted once already: whether it was skipped then, as a copy of another id's turn.

    It must be skipped again, though the other may have been taken back since.
    """
    id = TurnId.of(turn.id)
    places = (place for place, _ in ledger.rows.heard(scope, id.root))
    return turn.gone == "repeat" or bool(turn.gone and not id.version and scope not in places)


class Listener:
    def __init__(self, context: Context, lease: Lease) -> None:
        self._ledger, self._lease, self._log = context.ledger, lease, context.topics.generation.intake
        self._topic = context.topics.log
        self._followed_at: dict[int, float] = {}
        self._last_asked: dict[tuple[Scope, str, int, int], str] = {}
        """The last turn of a user, by its session and times. It settles a tie for the reply that follows it,
        which the table cannot do after a restore, when it holds offsets of the lost log."""

    async def hear(self, records: Sequence[tuple[Record, LogItem]]) -> None:
        """Give each turn what `Ledger.recognised` knows of it. On return the ledger has all that is new."""
        items = (item for _, item in records if isinstance(item, Said | Skipped | Amendment | Merge))
        if not (scopes := {each.former if isinstance(each, Merge) else each.scope for each in items}):
            return
        await self._refresh(scopes)
        heard: _BySession = defaultdict(list)
        acts: list[LedgerRecord] = []
        erasures = self._ledger.erasures_noted
        async for some in in_slices(records, SLICE_TURNS):
            self._note(some, heard, acts)
        await self._ledger.send(acts)
        await self._ledger.send_heard(sent := [Hearings(*session, turns) for session, turns in heard.items()])
        for each in sent if self._ledger.erasures_noted != erasures else ():
            self._ledger.check_hashes(each)
        # Another id of the person may have edited one of these meanwhile, and not found it.
        if merged := [each for each in scopes if len(self._ledger.merges.family(each)) > 1]:
            await self._ledger.refresh(merged)

    def _note(
        self, records: Sequence[tuple[Record, LogItem]], heard: _BySession, acts: list[LedgerRecord]
    ) -> None:
        """In the local table at once, and in `heard` and `acts` for the ledger's topics."""
        said = (item for _, item in records if isinstance(item, Said))
        # Nearly all turns are new, and so cost no query of their own.
        unheard = self._ledger.rows.unheard((each.scope.user, TurnId.of(each.turn.id).root) for each in said)
        with self._ledger.rows.hashes.transaction():
            for record, item in records:
                if isinstance(item, Said | Skipped) and (new := self._hear(item, record, unheard)):
                    self._ledger.rows.hear(item.scope, item.session_id, new)
                    heard[item.scope, item.session_id].append(new)
                    if new.answers is None:
                        self._last_asked = {(item.scope, item.session_id, new.said_us, new.sent_us): new.root}
                    if new.version and new.version == new.text:  # No event has said that it is an edit.
                        times, whose = (new.said_us, new.sent_us), (item.scope, item.session_id)
                        acts.append(Amendment(*whose, *times, (new.root,), new.version, item.scope.namespace))
                    elif isinstance(item, Said) and new.text and new.answers and item.turn.gone in _FOR_GOOD:
                        # Only now is it known whom it answers. The record has its text scrubbed from the log.
                        times, whose = (new.said_us, new.sent_us), (item.scope, item.session_id)
                        acts.append(Withheld(*whose, *times, (new.root,), "forgotten"))

    def recognised(self, item: Said) -> Turn:
        return self._ledger.recognised(item.scope, item.session_id, item.turn, self._log)

    def _hear(self, item: Said | Skipped, record: Record, unheard: set[tuple[Scope, str]]) -> Hearing | None:
        """None unless this is the first copy of its text here."""
        if isinstance(item, Said):
            if item.turn.form == "alone":
                self._name_if_said_again(item)
            turn, text = item.turn, text_hash(item.turn)
        elif item.reason in ("erased", "opted_out") and not item.version:
            root, text = id_of_turn(item.session_id, item.role, item.turn_id, item.author), ""
            turn = Turn(
                root, "", "user" if item.role == "user" else "assistant", "", item.said_us, item.sent_us
            )
        elif item.role == "user" and not item.version:
            root = id_of_turn(item.session_id, item.role, item.turn_id, item.author)
            place = self._log, record.timestamp, record.offset
            return Hearing(root, UNREAD, "", item.said_us, item.sent_us, None, *place)
        else:
            return None
        if group := item.scope.group:
            turn.id = self._ledger.as_first_signed(item.scope, turn.id)
        if turn.role != "user":
            when = item.scope, item.session_id, turn.said_us
            turn.answers = self._last_asked.get((*when, turn.sent_us)) or self._ledger.rows.asked(*when)
        named, id = self._named_by(item.scope, turn) if group else [], TurnId.of(turn.id)
        turn.hears = named or None
        whose = self._ledger.merges.account(item.scope.user), id.root
        known = [] if whose in unheard else self._ledger.rows.heard(*whose)
        unheard.discard(whose)
        times = turn.said_us, turn.sent_us
        if isinstance(item, Said) and (
            known or named or (turn.answers and (group or self._ledger.concerns(item.scope)))
        ):
            item.turn = self.recognised(item)
            if record.offset < self._lease.checkpoints[self._topic].through and was_a_repeat(
                self._ledger, item.scope, item.turn
            ):
                item.turn.gone = "repeat"
            turn = replace(item.turn, said_us=turn.said_us, sent_us=turn.sent_us)
            times, id = (item.turn.said_us, item.turn.sent_us), TurnId.of(turn.id)
        if text and (turn.gone == "erased" or self._ledger.erased(item.scope, *times, group and id.author)):
            turn, text = replace(turn, content=""), ""
        earlier = (e for place, e in known if (place, e.version) == (item.scope, id.version))
        if id.is_copy or turn.gone == "repeat" or (id.version and turn.gone):
            return None
        if known and any(each.sent_us != turn.sent_us and (each.text or not text) for each in earlier):
            return None
        answers = None if turn.role == "user" else turn.answers or ""
        place = self._log, record.timestamp, record.offset
        names = (
            (self._new_name(item.scope, turn), "".join(signed("", each) for each in named)) if group else ()
        )
        return Hearing(
            id.root, id.version, text, turn.said_us, turn.sent_us, answers, *place, stem_hash(turn), *names
        )

    def _named_by(self, scope: Scope, turn: Turn) -> list[str]:
        """An assistant that is given a group's memories repeats them in any later chat, under their members' names."""
        if turn.role == "user":
            return []
        roots = self._ledger.rows.bearers(scope, name_hashes_in(turn.content), turn.sent_us)
        return sorted(set(map(author_of, roots)))

    def _new_name(self, scope: Scope, turn: Turn) -> str:
        if not (turn.role == "user" and text_hash(turn)):
            return ""
        name, own = name_hash(turn), TurnId.of(turn.id).root
        earlier = set(self._ledger.rows.bearers(scope, [name], turn.sent_us)) - {own}
        return "" if turn.author in map(author_of, earlier) else name

    def _name_if_said_again(self, item: Said) -> None:
        """A list of one message is a new turn if the user has said something else since its last copy.

        One that has a reply is the start of a history, and one that was taken back stays out.
        """
        rows, scope, turn = self._ledger.rows, item.scope, item.turn
        first = next((each for place, each in rows.heard(scope, turn.id) if place == scope), None)
        if first is None or first.sent_us >= turn.sent_us or rows.is_answered(scope, turn.id):
            return
        gone = self._ledger.fate_of(scope, item.session_id, TurnId(turn.id), first.said_us, first.sent_us)
        last_root, last_text = rows.last_said(scope, turn.sent_us)
        if not (gone or rows.acts(scope, item.session_id).get(turn.id)) and last_text not in ("", first.text):
            turn.turn_id, turn.form = digest(turn.turn_id, last_root), ""
            turn.id = id_of_turn(item.session_id, turn.role, turn.turn_id, turn.author)

    async def _refresh(self, scopes: set[Scope]) -> None:
        ledger, now = self._ledger, asyncio.get_running_loop().time()
        await ledger.refresh(scopes)
        count = await ledger.partition_count()
        due = [
            each
            for each in scopes
            if now >= self._followed_at.get(partition_of(each, count), -_FOLLOW_SECONDS) + _FOLLOW_SECONDS
            or len(ledger.merges.family(each)) > 1
        ]
        await ledger.refresh_heard(due, self._lease.beat)
        self._followed_at |= {partition_of(each, count): now for each in due}
