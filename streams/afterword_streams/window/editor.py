"""Where the new text of an edited turn goes, and which turns must be read again for an edit or a delete.

Nothing is taken out of a window here. The old text stays in its place, and later stages leave it out.

- If the turn is in an open window, the edit goes beside it.
- If it was sealed, the turns that were sealed with it are read again from `log`, with the edit in its place. One may
  have corrected another, or lent it words. A delete has them read again too.
- If it is too old for that, the edit goes alone, at the turn's time.
- If the turn is not here, the edit is a turn of its own. Once the turn is heard, in any namespace or under any id of
  the person, the edit is read again there.

The window in which an edit is counted depends only on earlier records of the partition, so a new owner picks the same.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from afterword.records import Scope, Turn
from afterword_core.records import Amendment, Cuts, Hearing, Merge, Said
from afterword_core.turns import TurnId
from afterword_streams.log.protocol import Record, addressed
from afterword_streams.runtime.context import Context
from afterword_streams.trace.gather import other_layouts, windows_of
from afterword_streams.window.amendable import AmendableWindower, in_place_of
from afterword_streams.window.windower import Seen, Session

_NOWHERE = -1
"""The offset of a boundary, and of a turn that came from another log."""
_DIGITS = 14
"""Of each half of a reading's stamp: the time of the record that caused it, and then its offset."""


class _Place(NamedTuple):
    """A session, as it was before one record of `log`."""

    scope: Scope
    session_id: str
    record: Record
    windows: list[Seen]
    """The sealed ones."""
    open: Seen
    carried: dict[int, Turn]
    """By offset, the texts that are not in this `log`."""
    cuts: Cuts | None = None

    @property
    def taken(self) -> Seen:
        ids = [each for window in (*self.windows, self.open) for each in window.items()]
        return dict(sorted(ids, key=lambda each: each[1] != _NOWHERE))

    @property
    def texts(self) -> dict[TurnId, int]:
        """The offset of each turn's first text and of each edit, oldest first."""
        found: dict[TurnId, int] = {}
        for id, offset in sorted(self.taken.items(), key=lambda each: each[1]):
            if _NOWHERE != offset <= self.record.offset:
                found.setdefault(TurnId.of(id).text, offset)
        return found

    def sealed_with(self, roots: Iterable[str]) -> set[str]:
        """The turns in the windows where these, or an edit of them, were first read.

        A window that holds a later record was still open at this one, and is left out.
        """
        earlier = (each for each in self.windows if max(each.values()) < self.record.offset)
        homes = ({id.root for id in map(TurnId.of, each) if not id.is_copy} for each in earlier)
        return {root for home in homes if not home.isdisjoint(roots) for root in home}

    def has_placed(self, edit: TurnId) -> bool:
        """Whether the edit was read in its turn's place. After a restore, that may come again later."""
        came = self.texts.get(TurnId(edit.root), _NOWHERE)
        stamps = (id.reading for id in map(TurnId.of, self.taken) if id.text == edit.text)
        return any(each and int(each[-_DIGITS:]) >= came for each in stamps)

    def again(self, turn: Turn) -> Turn:
        stamp = f"{self.record.timestamp:0{_DIGITS}}{self.record.offset:0{_DIGITS}}"
        return replace(turn, id=str(TurnId.of(turn.id).text._replace(reading=stamp)))


@dataclass
class Editor:
    """Before each call, all that was sealed must be published, and the ledger refreshed."""

    context: Context
    windower: AmendableWindower
    sealed_windows: Callable[[Session], list[Seen]]
    said_at: Callable[[int], Awaitable[Turn | None]]
    """The turn at an offset of `log`, unless it has expired."""

    async def edit(self, item: Said, record: Record, tally: Counter[str]) -> None:
        """For an edit's text, or for a copy of it that another partition has passed on."""
        turn, id = replace(item.turn, offset=record.offset), TurnId.of(item.turn.id)
        named = await self._place(item.scope, item.session_id, record)
        made = [
            each for each in self._made(item.scope, item.session_id, id.root) if each.version == id.version
        ]
        place = await self._find(named, id.root, any(each.namespace is None for each in made))
        place = place._replace(cuts=item.cuts)
        if id.is_copy:
            await self._put(place, place.again(turn), unless_placed=not item.attempt)
        elif turn.id in (taken := named.taken | place.taken):
            tally["skipped:repeat"] += taken[turn.id] != record.offset
        elif not await self._put(place, turn):
            self.windower.feed(replace(item, turn=turn), record.offset, record.timestamp * 1000, tally)
        elif (was := self._heard_in(place, id.root)) and was.sent_us >= turn.sent_us:
            await self._move(turn, named, place)  # A backup may hold what it gave before its turn came.
        if not id.is_copy:
            for each in made[:1]:
                await self._pass_on(each, record)

    async def amend(self, amendment: Amendment, record: Record) -> None:
        """For a delete, an edit with no text to remember, or an edit whose turn was heard after it."""
        named = await self._place(amendment.scope, amendment.session_id, record)
        for root in (self.context.ledger.as_first_signed(amendment.scope, each) for each in amendment.turns):
            place, id = (
                await self._find(named, root, amendment.namespace is None),
                TurnId(root, amendment.version),
            )
            if TurnId(root) not in place.texts:
                continue
            if root in place.open:
                self.windower.add_beside(place.scope, place.session_id, [])
            if not (edit := await self._held(named, id)):
                await self._read_without(place, id)
            elif place.scope != named.scope or str(id) not in place.open:
                await self._move(edit, named, place)
        await self._pass_on(amendment, record)

    async def heard(self, item: Said, record: Record) -> None:
        """For a turn that the windower was just given, whose edits or delete may have overtaken it."""
        if (await self._place(item.scope, item.session_id, record)).taken.get(item.turn.id) == record.offset:
            acts = self.context.ledger.rows.acts(item.scope, item.session_id).get(item.turn.id, ())
            await self._look_again(acts, record, item.scope)

    async def merged(self, merge: Merge, record: Record) -> None:
        rows = self.context.ledger.rows
        by_turn = (
            each for id in rows.sessions(merge.former) for each in rows.acts(merge.former, id).values()
        )
        await self._look_again([each for acts in by_turn for each in acts], record, None)

    async def _look_again(self, acts: Iterable[object], record: Record, here: Scope | None) -> None:
        """Each where it was made, since only that partition has an edit's text."""
        amendments = (each for each in acts if isinstance(each, Amendment) and each.turns)
        for each in dict.fromkeys(amendments):
            if here and each.scope.user == here.user:
                if each.version and await self._held(
                    await self._place(each.scope, each.session_id, record), _edit_id(each)
                ):
                    await self.amend(each, record)
            elif any(self._home(each, root) for root in each.turns):
                await self._append(each.scope, each)

    async def _pass_on(self, amendment: Amendment, record: Record) -> None:
        """To the user id that has the turn, if that is another."""
        for root in amendment.turns:
            if home := self._home(amendment, root):
                theirs = replace(amendment, scope=replace(amendment.scope, user_id=home.user_id))
                await self.context.ledger.send([theirs])
                named = await self._place(amendment.scope, amendment.session_id, record)
                if edit := await self._held(named, id := TurnId(root, amendment.version)):
                    copy = replace(edit, id=str(id._replace(context=True)))
                    await self._append(home, Said(home, named.session_id, copy))
                    self._leave(edit, named, home)
                else:
                    await self._append(home, theirs)

    def _home(self, amendment: Amendment, root: str) -> Scope | None:
        """Where the turn was heard, unless the id that amended it has it itself."""
        places = [
            place
            for place, each in self.context.ledger.rows.heard(amendment.scope, root)
            if not each.version and amendment.namespace in (None, place.namespace)
        ]
        return None if any(each.user == amendment.scope.user for each in places) else next(iter(places), None)

    async def _append(self, scope: Scope, item: Said | Amendment) -> None:
        context = self.context
        await context.log.append(context.topics.log, [addressed(scope, context.partitions, item)])

    def _made(self, scope: Scope, session_id: str, root: str) -> list[Amendment]:
        acts = self.context.ledger.rows.acts(scope, session_id).get(root, ())
        return [each for each in acts if isinstance(each, Amendment) and each.scope.user == scope.user]

    async def _held(self, place: _Place, id: TurnId) -> Turn | None:
        """The text of an edit, if it is in this session."""
        return await self._text(place, id) if id.version else None

    async def _text(self, place: _Place, id: TurnId) -> Turn | None:
        if (offset := place.texts.get(id)) is None:
            return None
        turn = place.carried.get(offset) or await self.said_at(offset)
        return turn and replace(turn, id=str(id))

    async def _move(self, edit: Turn, source: _Place, place: _Place) -> None:
        await self._put(place, place.again(edit), unless_placed=True)
        self._leave(edit, source, place.scope)

    def _leave(self, edit: Turn, source: _Place, home: Scope) -> None:
        """An edit's claims leave the wrong namespace by an empty reading, which asks no model."""
        if source.scope.namespace != home.namespace:
            empty = Turn(
                edit.id, edit.turn_id, "assistant", "", edit.said_us, edit.sent_us, offset=edit.offset
            )
            self._seal(source, source.again(empty))

    async def _put(self, place: _Place, edit: Turn, unless_placed: bool = False) -> bool:
        """Returns whether its turn is known here."""
        id = TurnId.of(edit.id)
        if unless_placed and place.has_placed(id):
            return True
        is_open = any(
            each.root == id.root and not (each.version and id.is_copy) for each in map(TurnId.of, place.open)
        )
        if is_open and self.windower.add_beside(place.scope, place.session_id, [edit]):
            return True
        if first := await self._text(place, TurnId(id.root)):
            edit = in_place_of(first, edit)
            is_void = self.context.ledger.fate(place.scope, place.session_id, edit)
            self._seal(place, edit, [] if is_void else await self._among_the_others(place, first, edit))
        elif was := self._heard_in(place, id.root, before=not id.is_copy):
            self._seal(place, replace(edit, said_us=was.said_us))
        else:
            return False
        return True

    async def _read_without(self, place: _Place, id: TurnId) -> None:
        done = str(TurnId(id.root, context=True, part=f"d{id.version}"))
        if (
            id.root not in place.open
            and done not in place.taken
            and (first := await self._text(place, TurnId(id.root)))
        ):
            gone = replace(first, id=done, content="", name=None, tags=None)
            turns = await self._among_the_others(place, first, gone)
            if any(each.role == "user" and each.content for each in turns):
                self._seal(place, gone, turns)

    async def _place(self, scope: Scope, session_id: str, record: Record) -> _Place:
        """What was sealed under another partition count is not in this `log`, and gets offsets below it."""
        await self.context.generations.refresh()
        others = [
            w for each in other_layouts(self.context) for w in await windows_of(each, scope, session_id)
        ]
        texts: dict[TurnId, Turn] = {}
        for id, turn in ((TurnId.of(t.id), t) for window in others for t in window.turns):
            has_text = not id.context and (turn.content or not id.reading)
            if has_text and (id.text not in texts or texts[id.text].continues):
                before = texts[id.text].content if id.text in texts else ""
                texts[id.text] = replace(turn, content=before + turn.content, offset=_NOWHERE)
        offsets = {id: offset for offset, id in enumerate(texts, _NOWHERE - len(texts))}
        windows = [{t.id: offsets.get(TurnId.of(t.id).text, _NOWHERE) for t in each.turns} for each in others]
        windows += self.sealed_windows((scope, session_id))
        in_open = {each.id: each.offset for each in self.windower.open_turns_of(scope, session_id)}
        return _Place(scope, session_id, record, windows, in_open, {offsets[id]: texts[id] for id in texts})

    async def _find(self, named: _Place, root: str, anywhere: bool) -> _Place:
        """In the namespace that has the turn, if the event named none."""
        if anywhere and not named.scope.namespace and TurnId(root) not in named.texts:
            for scope, _ in self.context.ledger.rows.heard(named.scope, root):
                if scope.user == named.scope:
                    place = await self._place(scope, named.session_id, named.record)
                    if TurnId(root) in place.texts or self._heard_in(place, root):
                        return place
        return named

    def _heard_in(self, place: _Place, root: str, before: bool = True) -> Hearing | None:
        for scope, each in self.context.ledger.rows.heard(place.scope, root):
            if scope == place.scope and not each.version:
                return None if before and each.logged_ms >= place.record.timestamp else each
        return None

    async def _among_the_others(self, place: _Place, first: Turn, new: Turn) -> list[Turn]:
        """What takes a turn's place, in its window as that now stands. That of its reply is read again too."""
        texts = place.texts
        roots = [each.root for each in texts if not each.version]
        following = roots[roots.index(first.id) + 1 :][:1]
        reply = await self._text(place, TurnId(following[0])) if following else None
        wanted = place.sealed_with([first.id, *(following if reply and reply.answers == first.id else ())])
        turns, asked = [], None
        for root in filter(wanted.__contains__, roots):
            if root not in place.open and (was := await self._text(place, TurnId(root))):
                if was.role == "user":
                    asked = root
                elif was.answers is None:  # From a release that did not note it.
                    was.answers = asked
                if turn := new if root == first.id else await self._standing(place, texts, was):
                    turns.append(turn)
        return sorted(turns, key=lambda each: each.said_us) if new in turns else []

    async def _standing(self, place: _Place, texts: Iterable[TurnId], first: Turn) -> Turn | None:
        for id in (each for each in texts if each.root == first.id):
            text = await self._held(place, id) if id.version else first
            turn = text and in_place_of(first, text)
            if turn and turn.content and not self.context.ledger.fate(place.scope, place.session_id, turn):
                return place.again(turn)
        return None

    def _seal(self, place: _Place, changed: Turn, among: Sequence[Turn] = ()) -> None:
        self.windower.seal_apart(place.scope, place.session_id, among or [changed], changed, place.cuts)


def _edit_id(edit: Amendment) -> TurnId:
    return TurnId(edit.turns[0], edit.version)
