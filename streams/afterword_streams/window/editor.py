"""Where the new text of an edited turn goes, and which turns must be read again for an edit or a delete.

Nothing is taken out of a window here. The old text stays in its place, and later stages leave it out.

- If the turn is in an open window, the edit goes beside it.
- If it was sealed, the edit gets a window of its own, behind copies of the turns before it. These are read from `log`.
  When it is an assistant's reply, the user's answer to it is read again, and so it is when the reply is deleted.
- If it is too old for that, the edit goes alone, at the time that `turn-hashes` has for it.
- If nothing is known of it, the edit is a turn of its own. Should the turn come later, the edit is read again there.

Each choice depends only on earlier records of the partition, so a new owner makes the same ones.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from afterword import _turn_ids
from afterword.records import Amendment, Cuts, Said, Scope, Tick, Turn
from afterword.times import SECOND
from afterword_streams.intake.turn_hashes import ErasedTurns
from afterword_streams.log.protocol import Record
from afterword_streams.runtime.context import Context
from afterword_streams.window.amendable import AmendableWindower, in_place_of
from afterword_streams.window.windower import Seen, Session

NEIGHBOURS = 4
"""So many turns on each side of an amended one are read back."""


class _Place(NamedTuple):
    """A session, as it was before one record of `log`."""

    scope: Scope
    session_id: str
    offset: int
    stamp: str
    """For what that record has read again."""
    sealed: Seen
    open: Seen
    cuts: Cuts | None = None

    @property
    def texts(self) -> Seen:
        """The offset of each turn's first text and of each edit, oldest first."""
        found: Seen = {}
        for id, offset in sorted((self.sealed | self.open).items(), key=lambda each: each[1]):
            if 0 <= offset < self.offset:
                found.setdefault(_turn_ids.whole(id), offset)
        return found

    def again(self, turn: Turn) -> Turn:
        return replace(turn, id=_turn_ids.reread(_turn_ids.whole(turn.id), self.stamp))


@dataclass
class Editor:
    context: Context
    windower: AmendableWindower
    hashes: ErasedTurns
    sealed_ids: Callable[[Session], Seen]
    said_at: Callable[[int], Awaitable[Turn | None]]
    """The turn at an offset of `log`, unless it has expired."""

    async def edit(self, item: Said, record: Record, tally: Counter[str]) -> None:
        """For this, `delete` and `place_edits`, all that was sealed must be published first."""
        turn, root = replace(item.turn, offset=record.offset), _turn_ids.root(item.turn.id)
        anywhere = any(
            row.version == _turn_ids.version(turn.id) and row.namespace is None
            for row in self.context.erasures.amendments.of_turn(item.scope, item.session_id, root)
        )
        place = (await self._find(item.scope, item.session_id, root, record, anywhere))._replace(
            cuts=item.cuts
        )
        named = place if place.scope == item.scope else self._place(item.scope, item.session_id, record)
        taken, is_copy = place.sealed | place.open, _turn_ids.is_copy(turn.id)
        if not is_copy:  # It may be the repeat of one that came before its turn.
            taken |= named.sealed | named.open
        elif named is not place:  # Under the id that sent it, it went to the default namespace.
            self._read_as_empty(named, turn)
        if turn.id in taken or (is_copy and _turn_ids.whole(turn.id) in map(_turn_ids.whole, taken)):
            tally["skipped:repeat"] += not is_copy and taken[turn.id] != record.offset
            return
        own = place.again(turn) if is_copy else turn
        is_open = root in place.open or (not is_copy and root in map(_turn_ids.root, place.open))
        if is_open and self.windower.add_beside(place.scope, place.session_id, [own]):
            return
        if new := await self._seal_if_known(place, own, record):
            as_turn = replace(item, scope=place.scope, turn=new)
            self.windower.feed(
                as_turn, record.offset, record.timestamp * 1000, tally if new.counts else Counter()
            )

    async def _seal_if_known(self, place: _Place, edit: Turn, record: Record) -> Turn | None:
        """Returns the edit if it should go on as a new turn, as the last reply of a chat does."""
        root = _turn_ids.root(edit.id)
        before, first, after = await self._around(place, root)
        if first and edit.role != "user" and not after:
            return in_place_of(first, edit)
        if first:
            edit = in_place_of(first, edit)
            is_void = self.context.erasures.amendments.of(place.scope, place.session_id, edit)
            self._seal(place, before, [edit, *([] if is_void else self._answer(place, edit, after))])
        elif (said_us := await self.hashes.first_us(place.scope, root, record)) is not None:
            self._seal(place, [], [replace(edit, said_us=said_us)])
        elif edit.counts:
            return edit
        else:  # The turn may yet come under this user id, and must then find the edit.
            self._seal(
                place, [], [replace(edit, id=_turn_ids.as_context(_turn_ids.whole(edit.id)), content="")]
            )
        return None

    async def delete(self, deleted: Amendment, record: Record) -> None:
        """A reply's id is the last of `turns`."""
        root = deleted.turns[-1]
        place = await self._find(deleted.scope, deleted.session_id, root, record, deleted.namespace is None)
        done = _turn_ids.as_context(root) + "d"
        if root not in place.sealed or done in place.sealed:
            return
        before, first, after = await self._around(place, root)
        if first and (answer := self._answer(place, first, after)):
            self._seal(place, before, [replace(first, id=done, content="", name=None, tags=None), *answer])

    async def place_edits(self, item: Said, record: Record) -> None:
        """For a turn that the windower was just given, and whose edits may have overtaken it."""
        place, root = self._place(item.scope, item.session_id, record), item.turn.id
        if place.open.get(root) != record.offset:
            return
        self.windower.add_beside(place.scope, place.session_id, [])
        edits = {id: at for id, at in place._replace(open={}).texts.items() if _is_edit_of(root, id)}
        for offset in (edits | self._take_from_default(place, item.turn, record)).values():
            if edit := await self.said_at(offset):
                again = replace(place.again(in_place_of(item.turn, edit)), offset=record.offset)
                if not self.windower.add_beside(place.scope, place.session_id, [again]):
                    self._seal(place, [], [again])

    def _take_from_default(self, place: _Place, turn: Turn, record: Record) -> Seen:
        """The edits that named no namespace, and so went to the default one. There they are read again as empty."""
        default = self._place(place.scope.user, place.session_id, record)
        if not place.scope.namespace or turn.id in default.texts:
            return {}
        edits = {
            id: at
            for id, at in default.texts.items()
            if _is_edit_of(turn.id, id) and self._holds_in(place, id)
        }
        for id in edits:
            self._read_as_empty(default, replace(turn, id=id))
        return edits

    def _read_as_empty(self, place: _Place, turn: Turn) -> None:
        """This takes the turn's claims away, and asks no model."""
        empty = Turn(turn.id, turn.turn_id, "assistant", "", turn.said_us, turn.sent_us, offset=place.offset)
        self._seal(place, [], [place.again(empty)])

    def concerns(self, item: object) -> bool:
        """Whether it is a turn that has edits."""
        amendments = self.context.erasures.amendments
        if not (amendments.count and isinstance(item, Said)):
            return False
        return any(row.version for row in amendments.of_turn(item.scope, item.session_id, item.turn.id))

    def _holds_in(self, place: _Place, id: str) -> bool:
        rows = self.context.erasures.amendments.of_turn(place.scope, place.session_id, id)
        return any(row.version == _turn_ids.version(id) for row in rows)

    def _place(self, scope: Scope, session_id: str, record: Record) -> _Place:
        in_open = {each.id: each.offset for each in self.windower.open_turns_of(scope, session_id)}
        stamp = f"{record.timestamp:014}{record.offset:014}"
        return _Place(scope, session_id, record.offset, stamp, self.sealed_ids((scope, session_id)), in_open)

    async def _find(self, scope: Scope, session_id: str, root: str, record: Record, anywhere: bool) -> _Place:
        """In the namespace that has the turn, if the event named none."""
        named = self._place(scope, session_id, record)
        if not anywhere or root in named.texts:
            return named
        sealed_in = await self.hashes.namespaces(scope, root)
        for each in (*self.windower.open_scopes(scope, session_id), *sealed_in):
            place = self._place(each, session_id, record)
            if root in place.texts or await self.hashes.first_us(each, root, record) is not None:
                return place
        return named

    async def _around(self, place: _Place, root: str) -> tuple[list[Turn], Turn | None, list[Turn]]:
        """The turn as it was first sent, between its neighbours as they now stand."""
        texts = place.texts
        if root not in texts or (first := await self.said_at(texts[root])) is None:
            return [], None, []
        roots = [id for id in texts if id == _turn_ids.root(id)]
        at = roots.index(root)
        near = [await self._standing(place, texts, each) for each in roots[max(0, at - NEIGHBOURS) : at]]
        near.append(first)
        near += [await self._standing(place, texts, each) for each in roots[at + 1 : at + 1 + NEIGHBOURS]]
        gap_us = self.context.policies.of(place.scope.tenant_id).window_seconds * SECOND
        turns = [each for each in near if each and abs(each.said_us - first.said_us) < gap_us]
        turns.sort(key=lambda each: each.said_us)
        at = turns.index(first)
        return turns[:at], first, turns[at + 1 :]

    async def _standing(self, place: _Place, texts: Seen, root: str) -> Turn | None:
        erasures, scope = self.context.erasures, place.scope
        if (first := await self.said_at(texts[root])) is None or erasures.cover(
            scope, first.said_us, first.sent_us
        ):
            return None
        for id in (each for each in texts if _turn_ids.root(each) == root):
            if not erasures.amendments.fate(scope, place.session_id, id, first.said_us, first.sent_us):
                text = first if id == root else await self.said_at(texts[id])
                return text and replace(in_place_of(first, text), id=id)
        return None

    def _answer(self, place: _Place, reply: Turn, after: list[Turn]) -> list[Turn]:
        """The user's turn that was read with this reply before it."""
        answers = reply.role != "user" and after and after[0].role == "user"
        return [place.again(after[0])] if answers and after[0].id not in place.open else []

    def _seal(self, place: _Place, before: list[Turn], turns: list[Turn]) -> None:
        self.windower.seal_apart(place.scope, place.session_id, before, turns, place.cuts)


def _is_edit_of(root: str, id: str) -> bool:
    return id != root and _turn_ids.root(id) == root


def is_amending(item: object) -> bool:
    if isinstance(item, Said):
        return "/e" in item.turn.id
    return isinstance(item, Tick) and item.deleted is not None
