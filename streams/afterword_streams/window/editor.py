"""Where the new text of an edited turn goes, and which turns must be read again for an edit or a delete.

Nothing is taken out of a window here. The old text stays in its place, and later stages leave it out.

- If the turn is in an open window, the edit goes beside it.
- If it was sealed, the edit gets a window of its own, with copies of the turns that were sealed with it, from `log`.
  The user's turns among them are read again, since one may have corrected another, or lent it words. A delete has them
  read again too.
- If it is too old for that, the edit goes alone, at the time that `turn-hashes` has for it.
- If nothing is known of it, the edit is a turn of its own. Should the turn come later, the edit is read again there.

Each choice depends only on earlier records of the partition, so a new owner makes the same ones.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from afterword import _turn_ids
from afterword.errors import Rejected
from afterword.records import Scope, Turn
from afterword_core.records import Amendment, Cuts, Said, Tick
from afterword_streams.intake.turn_hashes import ErasedTurns
from afterword_streams.log.protocol import Record
from afterword_streams.runtime.containment import contained
from afterword_streams.runtime.context import Context
from afterword_streams.window.amendable import AmendableWindower, in_place_of
from afterword_streams.window.windower import Seen, Session


class _Place(NamedTuple):
    """A session, as it was before one record of `log`."""

    scope: Scope
    session_id: str
    offset: int
    stamp: str
    """For what that record has read again."""
    windows: list[Seen]
    """The sealed ones."""
    open: Seen
    cuts: Cuts | None = None

    @property
    def sealed(self) -> Seen:
        return {id: offset for window in self.windows for id, offset in window.items()}

    def sealed_with(self, root: str) -> set[str]:
        """The ids in the windows where the turn or an edit of it was first read.

        A window that holds a later record was still open at this one, and is left out.
        """
        homes = (
            ids
            for window in self.windows
            if max(window.values()) < self.offset
            and root in map(_turn_ids.root, ids := [id for id in window if not _turn_ids.is_copy(id)])
        )
        return {id for ids in homes for id in ids}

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
    sealed_windows: Callable[[Session], list[Seen]]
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
        own = place.again(turn) if is_copy else turn
        # A copy that comes back from the dead letters is known by its id, but was never read in its turn's place.
        is_known = is_copy and not item.attempt and _turn_ids.whole(turn.id) in map(_turn_ids.whole, taken)
        if own.id in taken or is_known:
            tally["skipped:repeat"] += not is_copy and taken[turn.id] != record.offset
            return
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
        first = await self._first(place, root)
        if first and edit.role != "user" and not _is_followed(place, root):
            return in_place_of(first, edit)
        if first:
            edit = in_place_of(first, edit)
            is_void = self.context.erasures.amendments.of(place.scope, place.session_id, edit)
            self._seal(place, edit, [] if is_void else await self._among_the_others(place, first, edit))
        elif (said_us := await self.hashes.first_us(place.scope, root, record)) is not None:
            self._seal(place, replace(edit, said_us=said_us))
        elif edit.counts:
            return edit
        else:  # The turn may yet come under this user id, and must then find the edit.
            self._seal(place, replace(edit, id=_turn_ids.as_context(_turn_ids.whole(edit.id)), content=""))
        return None

    async def delete(self, deleted: Amendment, record: Record) -> None:
        """Also for an edit whose text is not to be remembered."""
        for root in deleted.turns:
            anywhere = deleted.namespace is None
            place = await self._find(deleted.scope, deleted.session_id, root, record, anywhere)
            done, sealed = f"{_turn_ids.as_context(root)}d{deleted.version}", place.sealed
            if root in sealed and done not in sealed and (first := await self._first(place, root)):
                gone = replace(first, id=done, content="", name=None, tags=None)
                if turns := await self._among_the_others(place, first, gone):
                    self._seal(place, gone, turns)

    async def place_edits(self, item: Said, record: Record) -> list[tuple[Turn, Rejected]]:
        """For a turn that the windower was just given, and whose edits may have overtaken it.

        Returns the edits on which the code failed. The turn itself is taken by now, so it is those that need a retry.
        """
        place, root = self._place(item.scope, item.session_id, record), item.turn.id
        if place.open.get(root) != record.offset:
            return []
        failed = []
        self.windower.add_beside(place.scope, place.session_id, [])
        edits = {id: at for id, at in place._replace(open={}).texts.items() if _is_edit_of(root, id)}
        for offset in (edits | self._take_from_default(place, item.turn, record)).values():
            if edit := await self.said_at(offset):
                again = replace(place.again(in_place_of(item.turn, edit)), offset=record.offset)
                try:
                    with contained():
                        if not self.windower.add_beside(place.scope, place.session_id, [again]):
                            self._seal(place, again)
                except Rejected as error:
                    failed.append((edit, error))
        return failed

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
        self._seal(place, place.again(empty))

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
        stamp = f"{record.timestamp:014}{record.offset:014}"
        return self._moved(_Place(scope, session_id, record.offset, stamp, [], {}), scope)

    def _moved(self, place: _Place, scope: Scope) -> _Place:
        """The same session at the same record, in that scope."""
        in_open = {each.id: each.offset for each in self.windower.open_turns_of(scope, place.session_id)}
        return place._replace(
            scope=scope, windows=self.sealed_windows((scope, place.session_id)), open=in_open
        )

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

    async def _first(self, place: _Place, root: str) -> Turn | None:
        """The turn as it was first sent."""
        return None if (offset := place.texts.get(root)) is None else await self.said_at(offset)

    async def _among_the_others(self, place: _Place, first: Turn, new: Turn) -> list[Turn]:
        """What takes a turn's place, in its window as that now stands. Empty if it bears on no user's turn."""
        texts, ids = place.texts, place.sealed_with(first.id)
        roots, firsts = set(map(_turn_ids.root, ids)), {_turn_ids.whole(id) for id in ids}
        turns = []
        for root in (each for each in texts if each in roots):
            if root == first.id:
                turns.append(new)
            elif root not in place.open and (turn := await self._standing(place, texts, root)):
                if turn.role != "user":
                    turns.append(replace(turn, id=_turn_ids.as_context(turn.id)))
                elif root in firsts:
                    turns.append(place.again(turn))
        if new not in turns:
            return []
        turns.sort(key=lambda each: each.said_us)
        reached = turns if first.role == "user" else turns[turns.index(new) :]
        return turns if any(each.role == "user" and each.content for each in reached) else []

    async def _standing(self, place: _Place, texts: Seen, root: str) -> Turn | None:
        erasures, scope = self.context.erasures, place.scope
        if (first := await self.said_at(texts[root])) is None or erasures.cover(
            scope, first.said_us, first.sent_us
        ):
            return None
        for id in (each for each in texts if _turn_ids.root(each) == root):
            if not erasures.amendments.fate(scope, place.session_id, id, first.said_us, first.sent_us):
                text = first if id == root else await self._edit_at(place, id, texts[id])
                return text and replace(in_place_of(first, text), id=id)
        return None

    async def _edit_at(self, place: _Place, id: str, offset: int) -> Turn | None:
        """One that was taken from the default namespace has its turn's offset here, and its own there."""
        found = await self.said_at(offset)
        if found and _turn_ids.whole(found.id) != id:
            there = self._moved(place, place.scope.user).texts.get(id)
            found = None if there is None else await self.said_at(there)
        return found if found and _turn_ids.whole(found.id) == id else None

    def _seal(self, place: _Place, changed: Turn, among: Sequence[Turn] = ()) -> None:
        self.windower.seal_apart(place.scope, place.session_id, among or [changed], changed, place.cuts)


def _is_followed(place: _Place, root: str) -> bool:
    """Whether the session has a later turn."""
    return [id for id in place.texts if id == _turn_ids.root(id)][-1] != root


def _is_edit_of(root: str, id: str) -> bool:
    return id != root and _turn_ids.root(id) == root


def is_amending(item: object) -> bool:
    if isinstance(item, Said):
        return "/e" in item.turn.id
    return isinstance(item, Tick) and item.deleted is not None
