"""What stands of a record. Stages, reads, scrubbing, retries, exports and restores all ask here.

A turn is known by its session and id under the *person*, which is every merged id and every namespace. Its text is as
if never said once any of these holds:

1. An **erasure** covers its scope, and it was said before the erasure's time or arrived before the erasure did.
2. It was **deleted**, alone or with its session. That is final.
3. It was **edited**, and this is not the text of the latest edit. The same id with a new text is an edit.
4. It was sent with `"memory": false`, and this copy or edit came no earlier: it is **opted out**.
5. It is the **reply** to a text that does not stand.
6. It is a **later copy**, under another id or namespace, of a text that did not stand or was forgotten.

In a group, a turn's id names its author. Erasing that person, or their delete of a session, reaches no other
member's turn. An erasure also reaches each reply that `hears` them.

A claim goes with the turn that it quotes. If it drew on another turn that has gone, it falls back to its own quote.

Start at `Ledger.fate` for a turn, `claim` and `mention` for what was made of one, and `standing` for any record.
Rules 1 to 4 are in `fate_of`. `recognised` applies rule 6 as a turn arrives, and gives it the times of its first copy.

Every answer is a function of the set of the ledger's records, so their order and repeats do not matter.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, Protocol, TypeVar, cast

from msgspec.structs import replace

from afterword.records import Claim, Drawn, Evidence, Fate, Scope, Turn, Window, author_of, signed
from afterword.times import SECOND
from afterword_core.entries import Assertion, Derived, Entry, Mention, Removal, Retraction
from afterword_core.records import (
    Amendment,
    Command,
    DeadLetter,
    Erasure,
    Extraction,
    Hearing,
    Hearings,
    Said,
    Withheld,
)
from afterword_core.rules import withdrawal
from afterword_core.rules.mentions import key
from afterword_core.rules.merging import origin
from afterword_core.turns import LONGEST_PIECE, TurnId, in_own_quote, text_hash
from afterword_streams.consolidate import archive
from afterword_streams.ledger.merges import Merges
from afterword_streams.log.commands import Decided, Moved, Swap, UpkeepStep, sent_under

R = TypeVar("R")
Act = Amendment | Withheld
Heard = tuple[Scope, Hearing]

NEVER, ALWAYS = -(2**62), 2**62
STREAM_PAUSE_US = 5 * SECOND
"""After such a pause, a text that does not look like a piece is an edit, whatever came before it."""


class Bound(NamedTuple):
    """How far an erasure, or the delete of a session, reaches."""

    until_us: int = NEVER
    arrived_us: int = NEVER

    def covers(self, said_us: int, sent_us: int) -> bool:
        return min(said_us, sent_us) <= self.until_us or sent_us <= self.arrived_us

    @classmethod
    def of(cls, bounds: Iterable[tuple[int, int]]) -> "Bound":
        """A command that is sent again with the same time reaches no further than it did at first."""
        first = dict(sorted(bounds, reverse=True))
        return cls(max(first), max(each or NEVER for each in first.values())) if first else cls()


class Rows(Protocol):
    """The ledger's records of one person. Each method takes any of the person's scopes."""

    def sessions(self, scope: Scope) -> Sequence[str]:
        """Those with an edit, a delete or a withheld turn."""

    def acts(self, scope: Scope, session_id: str) -> Mapping[str, Sequence[Act]]:
        """By the root of their turn, or "" for the whole session. Oldest first."""

    def marks(self, scope: Scope, session_id: str) -> Mapping[int, TurnId]:
        """Each text of the turns that those name, by its mark."""

    def has_acts(self, scope: Scope) -> bool: ...

    def heard(self, scope: Scope, root: str) -> Sequence[Heard]:
        """Each text of a turn in each scope, as it first came."""

    def speakers(self, scope: Scope, session_id: str, by_us: int) -> list[str]:
        """The authors of the last turns that a group's members said in a session, up to a time."""


class Ledger:
    def __init__(self, merges: Merges, rows: Rows) -> None:
        self.merges, self.rows = merges, rows
        self._erasures: dict[tuple[str, str | None, str, str | None], list[tuple[int, int]]] = {}
        self._erased_tenants: set[str] = set()
        """Those with any erasure. It may be of someone who spoke in any of their groups."""

    def note(self, erasure: Erasure) -> None:
        whose = erasure.tenant_id, erasure.user_id, erasure.author, erasure.namespace
        self._erased_tenants.add(erasure.tenant_id)
        self.merges.flag(*whose[:2])
        self._erasures.setdefault(whose, []).append((erasure.until_us, erasure.arrived_us))

    def concerns(self, scope: Scope) -> bool:
        """False if all that the person or the group said stands."""
        if scope.tenant_id in self._erased_tenants and scope.group:
            return True
        return self.merges.is_flagged(scope) or self.rows.has_acts(scope)

    # Erasures

    def erased(self, scope: Scope, said_us: int, sent_us: int, author: str = "") -> bool:
        return bool(self._erasures) and self._bound(scope, author).covers(said_us, sent_us)

    def has_erased(self, scope: Scope, turn: Hearing) -> bool:
        authors = {author_of(turn.root), author_of(turn.answers or ""), *turn.named_members}
        return any(self.erased(scope, turn.said_us, turn.sent_us, each) for each in authors)

    def until(self, scope: Scope, author: str = "") -> int:
        """All that was said up to this time is erased."""
        return self._bound(scope, author).until_us

    def _bound(self, scope: Scope, author: str) -> Bound:
        """An account's erasure covers its former ids too."""
        if scope.tenant_id not in self._erased_tenants:
            return Bound()
        owners = [(None, ""), *((each.user_id, "") for each in self.merges.onward(scope))]
        for member in self.merges.onward(Scope(scope.tenant_id, author)) if author else ():
            owners += (member.user_id, ""), (scope.user_id, member.user_id)
        places = ((scope.tenant_id, *owner, name) for owner in owners for name in (None, scope.namespace))
        bounds = [Bound.of(self._erasures[each]) for each in places if each in self._erasures]
        return Bound(*map(max, zip(*bounds, strict=True)))

    # Turns

    def fate(self, scope: Scope, session_id: str, turn: Turn) -> Fate | None:
        """None if its text stands. So does an edit that is not in the ledger yet."""
        id, times = TurnId.of(turn.id), (turn.said_us, turn.sent_us)
        if fate := self.fate_of(scope, session_id, id, *times) or turn.gone:
            return fate
        if any(self.erased(scope, *times, each) for each in turn.hears or ()):
            return "erased"
        if not (turn.answers and (scope.group or self.rows.has_acts(scope))):
            return None
        at_us = self._edited_us(scope, session_id, id) or min(times)
        return self._fate_of_reply(scope, session_id, turn.answers, at_us, turn.sent_us)

    def fate_of(
        self, scope: Scope, session_id: str, id: TurnId, said_us: int, sent_us: int, by_us: int = ALWAYS
    ) -> Fate | None:
        """By rules 1 to 4, counting only what was taken back up to `by_us`."""
        author = id.author
        if self.erased(scope, said_us, sent_us, author) and self.until(scope, author) <= by_us:
            return "erased"
        if not (session_id and self.rows.has_acts(scope)):
            return None
        if self._session_bound(scope, session_id, author, by_us).covers(said_us, sent_us):
            return "deleted"
        own = self.acts(scope, session_id, id.root, sent_us) if id.root else ()
        acts = [each for each in own if each.sent_us <= by_us]
        versions = _versions(acts)
        if "" in versions:
            return "deleted"
        edited_us = versions.get(id.version, NEVER)
        if any(each.sent_us <= sent_us or each.said_us <= edited_us for each in _opt_outs(acts)):
            return "opted_out"
        return "edited" if id.version in ["", *versions][:-1] else None

    def acts(self, scope: Scope, session_id: str, root: str, sent_us: int = ALWAYS) -> list[Act]:
        """Those that reach a turn of this scope.

        Two ids may each have had a session "1". So what an id did before its merge reaches only the account's
        later copies.
        """
        found = self.rows.acts(scope, session_id).get(root, ())
        own = {each.user_id for each in self.merges.onward(scope)} if found else ()
        return [
            each
            for each in found
            if (isinstance(each, Withheld) or each.namespace in (None, scope.namespace))
            and (
                each.scope.user_id in own
                or each.sent_us >= self.merges.since(each.scope)
                or each.sent_us < sent_us
            )
        ]

    def _session_bound(self, scope: Scope, session_id: str, author: str, by_us: int = ALWAYS) -> Bound:
        acts, ids = self.acts(scope, session_id, "", NEVER), ("", *self.merges.ids_of(scope, author))
        deletes = (each for each in acts if isinstance(each, Amendment) and each.author in ids)
        return Bound.of((each.said_us, each.arrived_us) for each in deletes if each.sent_us <= by_us)

    def _edited_us(self, scope: Scope, session_id: str, id: TurnId) -> int | None:
        return _versions(self.acts(scope, session_id, id.root)).get(id.version) if id.version else None

    def _fate_of_reply(
        self, scope: Scope, session_id: str, root: str, at_us: int, sent_us: int, by_us: int = ALWAYS
    ) -> Fate | None:
        """Rule 5. A reply that was given after the latest edit answers that."""
        if fate := self._fate_of_all_by(scope, session_id, author_of(root), at_us, sent_us, by_us):
            return fate
        acts = [each for each in self.acts(scope, session_id, root, sent_us) if each.sent_us <= by_us]
        versions = _versions(acts)
        if "" in versions:
            return "deleted"
        if any(each.sent_us <= sent_us for each in _opt_outs(acts)):
            return "opted_out"
        return "edited" if at_us < max(versions.values(), default=NEVER) else None

    def _fate_of_all_by(
        self, scope: Scope, session_id: str, author: str, said_us: int, sent_us: int, by_us: int = ALWAYS
    ) -> Fate | None:
        """That of whatever a member said in a session up to these times."""
        any_turn = TurnId(signed("", author))
        return self.fate_of(scope, session_id, any_turn, said_us, sent_us, by_us) if author else None

    def as_first_signed(self, scope: Scope, written: str) -> str:
        """The id of a group's turn, under whichever of its author's ids it first came."""
        if len(ids := self.merges.ids_of(scope, author_of(written))) < 2:
            return written
        id = TurnId.of(written)
        roots = (id.root, *(signed(id.root, each) for each in ids))
        return str(id._replace(root=next((e for e in roots if self.rows.heard(scope, e)), id.root)))

    def recognised(self, scope: Scope, session_id: str, turn: Turn, log: int = 0) -> Turn:
        """A turn as intake gave it, with what the person's earlier copies tell: its version, first time and fate.

        `log` numbers the generation whose intake read it, or is 0 for any.
        """
        if scope.group:
            turn = replace(turn, id=self.as_first_signed(scope, turn.id))
        turn = self._by_earlier_copies(scope, session_id, turn, log)
        if scope.group and turn.role != "user":
            copies = (each for _, each in self.rows.heard(scope, TurnId.of(turn.id).root))
            hears = {*(turn.hears or ()), *(id for each in copies for id in each.named_members)}
            turn = replace(turn, hears=sorted({*hears, *self.rows.speakers(scope, session_id, turn.said_us)}))
        if turn.answers and not turn.gone and self.concerns(scope):
            asked = (each for each in self.rows.heard(scope, turn.answers) if each[0] == scope)
            if (fate := self._fate_as_heard(session_id, next(asked, None))) != "edited":
                return replace(turn, gone=fate)
        return turn

    def _fate_as_heard(self, session_id: str, heard: Heard | None, by_us: int = ALWAYS) -> Fate | None:
        if heard is None:
            return None
        place, was = heard
        return self.fate_of(place, session_id, TurnId(was.root, was.version), was.said_us, was.sent_us, by_us)

    def _by_earlier_copies(self, scope: Scope, session_id: str, turn: Turn, log: int) -> Turn:
        id, text = TurnId.of(turn.id), text_hash(turn)
        if not (heard := self.rows.heard(scope, id.root)):
            return turn
        firsts = [(place, each) for place, each in heard if not each.version]
        own = next((each for each in firsts if each[0] == scope), None)
        if id.version:
            left = (each for each in firsts if self._fate_as_heard(session_id, each) in (None, "edited"))
            return self._as_edit(session_id, turn, own or next(left, None) or next(iter(firsts), None))

        def is_same(each: Hearing) -> bool:
            """One record gives another text once it is blanked, or redacted anew by a replay."""
            same_record = (each.said_us, each.sent_us) == (turn.said_us, turn.sent_us)
            return bool(text and each.text == text) or (
                same_record and not (text and each.text and each.log == log)
            )

        if text and own and own[1].text and not is_same(own[1]) and _is_delta(turn, [e for _, e in heard]):
            return replace(turn, id=str(TurnId(id.root, text)), gone="delta")
        edits = [each for _, each in heard if each.version and is_same(each)] if firsts else []
        if own and (is_same(own[1]) or not (edits or (text and own[1].text))):
            if turn.sent_us > own[1].sent_us or turn.said_us == turn.sent_us == own[1].sent_us:
                turn = replace(turn, said_us=min(turn.said_us, own[1].said_us), sent_us=own[1].sent_us)
            gone = self._fate_elsewhere(scope, session_id, turn, heard)
            return replace(turn, answers=own[1].answers, gone=gone)
        twins = (each for each in firsts if each[0].namespace == scope.namespace and each[1].text)
        first = own or next(
            (each for each in twins if self._fate_as_heard(session_id, each) != "erased"), None
        )
        if first and not own and first[1].text == (text or first[1].text):
            return replace(turn, gone="repeat")
        if not own and (gone := self._fate_elsewhere(scope, session_id, turn, heard)):
            return replace(turn, gone=gone)
        if edits:
            return self._as_edit(session_id, replace(turn, id=str(TurnId(id.root, edits[-1].version))), first)
        if first is None:
            return turn
        edit = self._as_edit(session_id, replace(turn, id=str(TurnId(id.root, text))), first)
        return replace(edit, gone="edited") if turn.said_us < first[1].said_us and not edit.gone else edit

    def _as_edit(self, session_id: str, edit: Turn, first: Heard | None) -> Turn:
        fate, answers = self._fate_as_heard(session_id, first), first[1].answers if first else None
        return replace(edit, answers=answers, gone=None if fate == "edited" else fate)

    def _fate_elsewhere(
        self, scope: Scope, session_id: str, copy: Turn, heard: Sequence[Heard]
    ) -> Fate | None:
        """Rule 6."""
        text = text_hash(copy)
        for place, was in heard:
            if place == scope or was.sent_us >= copy.sent_us or (text and was.text not in ("", text)):
                continue
            merged_us = max(self.merges.since(place), self.merges.since(scope))
            if not was.text and place.user != scope.user and copy.sent_us < merged_us:
                continue  # With no hash to compare, equal ids under two users may be chance.
            if fate := self._fate_as_heard(session_id, (place, was), by_us=copy.sent_us):
                return fate
            times = was.sent_us if was.version else min(was.said_us, was.sent_us), was.sent_us, copy.sent_us
            if was.answers and (fate := self._fate_of_reply(place, session_id, was.answers, *times)):
                return fate
            for each in self.rows.acts(scope, session_id).get(was.root, ()):
                if isinstance(each, Withheld) and each.sent_us <= copy.sent_us:
                    return each.reason
        return None

    # Claims and mentions

    def claim(self, scope: Scope, claim: Claim) -> Claim | None:
        """The same object if it stands whole."""
        if any(self._is_void(scope, each) for each in claim.cites or (claim.evidence,)):
            return None
        lost = claim.drew_on and self._has_lost(scope, claim.evidence, claim.drew_on)
        return in_own_quote(claim) if lost else claim

    def _is_void(self, scope: Scope, said: Evidence) -> bool:
        id, session_id = TurnId.of(said.event_id), said.session_id or ""
        scope = _place(scope, said)
        if said.exported_us:
            before = (
                each for each in self.acts(scope, session_id, id.root) if each.sent_us <= said.exported_us
            )
            id = TurnId(id.root, ["", *_versions(before)][-1])
        return bool(self.fate_of(scope, session_id, id, said.said_us, said.sent_us))

    def _has_lost(self, scope: Scope, said: Evidence, drawn: Drawn) -> bool:
        """Whether a turn of the window has gone since it was read."""
        scope, session_id = _place(scope, said), said.session_id or ""
        if self.fate_of(scope, session_id, TurnId(""), drawn.said_us, drawn.sent_us):
            return True
        if any(self._fate_of_all_by(scope, session_id, *each) for each in drawn.authors):
            return True
        amended = self.rows.marks(scope, session_id) if self.rows.has_acts(scope) else {}
        texts = [amended[mark] for mark in drawn.turns if mark in amended]
        # An edited reply is noted with the time at which its edit was sent, and counts from when that was made.
        acts = (each for id in texts if id.version for each in self.acts(scope, session_id, id.root))
        made = {each.sent_us: min(each.said_us, each.sent_us) for each in acts}
        asked = ((amended[mark].root, made.get(at, at)) for mark, at in drawn.replies if mark in amended)
        return any(self.fate_of(scope, session_id, id, drawn.said_us, drawn.sent_us) for id in texts) or any(
            self._fate_of_reply(scope, session_id, root, at_us, drawn.sent_us) for root, at_us in asked
        )

    def mention(self, scope: Scope, mention: Mention) -> Mention | None:
        """The same object if it stands whole. A forget made under a former id goes only with the account."""
        whose = scope if isinstance(mention, Removal) else origin(scope, mention)
        author = mention.authors[0] if mention.authors else ""
        if author and isinstance(mention, Removal):
            author = self.merges.ids_of(scope, author)[0]
        if self.erased(whose, mention.said_us, mention.sent_us, author):
            return None
        if mention.claim is None:
            return mention
        sources = (
            zip(mention.claim.cites, mention.drew_on, strict=False) if isinstance(mention, Derived) else ()
        )
        if any(drawn and self._has_lost(scope, said, drawn) for said, drawn in sources):
            return None
        claim = self.claim(scope, mention.claim)
        if claim is mention.claim:
            return mention
        if claim and claim.kind == "instruction" and claim.text != mention.claim.text:
            # What a model or a person let through was another wording.
            held, wording = replace(claim, held=claim.held or "instruction"), key(scope, "quote", claim.text)
            return replace(mention, claim=held, held=True, wording=wording)
        return replace(mention, claim=claim) if claim else None

    def mentions(self, scope: Scope) -> Callable[[Mention], Mention | None]:
        """As `mention`, and also for what was forgotten. That has only keys left, yet ends what was said before it."""
        void_keys = cache(self._void_keys)

        def standing(mention: Mention) -> Mention | None:
            if mention.claim is None and isinstance(mention, Assertion | Retraction):
                bounds = void_keys(origin(scope, mention), *mention.authors[:1])
                void = (bounds.get(each, Bound()) for each in (mention.turn, mention.session))
                if any(each.covers(mention.said_us, mention.sent_us) for each in void):
                    return None
            return self.mention(scope, mention)

        return standing

    def _void_keys(self, scope: Scope, author: str = "") -> dict[str, Bound]:
        found = {}
        for session_id in self.rows.sessions(scope):
            found[key(scope, "session", session_id)] = self._session_bound(scope, session_id, author)
            for root in filter(None, self.rows.acts(scope, session_id)):
                versions = list(_versions(self.acts(scope, session_id, root, NEVER)))
                for version in ["", *versions] if "" in versions else ["", *versions][:-1]:
                    found[key(scope, "turn", str(TurnId(root, version)))] = Bound(ALWAYS)
        return found

    # Records

    def standing(self, record: R) -> R | None:
        """Any record of Afterword's own topics without what was taken back. None if nothing of it is left.

        Turns keep their ids, times and places, so that each stays accounted for.
        """
        return cast(R | None, self._standing(record))

    def _standing(self, record: object) -> object:
        match record:
            case Said(scope, session_id, turn):
                fate = self.fate(scope, session_id, self.recognised(scope, session_id, turn))
                # Until the windower has heard it, a text with the id of an edited turn may be the newest edit.
                unheard = fate == "edited" and not self.rows.heard(scope, TurnId.of(turn.id).root)
                return record if unheard and "/" not in turn.id else replace(record, turn=_blank(turn, fate))
            case Window(scope=scope) if not (self.concerns(scope) or any(t.gone for t in record.turns)):
                return record
            case Window(scope=scope, session_id=session_id):
                return replace(
                    record, turns=[_blank(t, self.fate(scope, session_id, t)) for t in record.turns]
                )
            case DeadLetter(window=Window() as window):
                return replace(record, window=self.standing(window))
            case Extraction(scope=scope):
                claims = [self.claim(scope, _with_window(each, record)) for each in record.claims]
                return (
                    replace(record, claims=list(filter(None, claims))) if claims != record.claims else record
                )
            case Command(action=action):
                whose = sent_under(record) if action == "correct" else record.scope
                return None if self.erased(whose, record.said_us, record.sent_us, record.author) else record
            case Decided(scope):
                return record if self.mention(scope, record.mention) is record.mention else None
            case UpkeepStep(scope) if any(self.mention(scope, each) is not each for each in record.mentions):
                return replace(record, mentions=[], read={}, operations={})
            case Moved(scope) | Swap(scope):
                whose = record.account if isinstance(record, Moved) else scope
                kept = (self.mention(whose, each) for each in record.mentions)
                return replace(record, mentions=list(filter(None, kept)))
            case Hearings(scope, _, turns):
                return replace(record, turns=[self._unless_erased(scope, each) for each in turns])
            case Entry() if not self.is_whole(record):
                return withdrawal.blotted(record, [self.mention(record.scope, m) for m in record.mentions])
        return record

    def _unless_erased(self, scope: Scope, turn: Hearing) -> Hearing:
        """The hash of a short text would confirm a guess at it. An erased turn is known by its id alone."""
        return replace(turn, text="", stem="", name="") if self.has_erased(scope, turn) else turn

    def is_whole(self, entry: Entry) -> bool:
        scope = entry.scope
        return not self.concerns(scope) or all(self.mention(scope, each) is each for each in entry.mentions)

    def visible(self, entry: Entry) -> Entry | None:
        """A stored memory as a reader may see it, whether or not the consolidator has caught up."""
        if self.is_whole(entry):
            return entry
        return withdrawal.restated(entry, [self.mention(entry.scope, each) for each in entry.mentions])

    def rederived(self, scope: Scope, entries: Sequence[Entry]) -> list[Entry]:
        """`entries` are all of the scope's. Those that are gone come back as tombstones."""
        changed = withdrawal.changed(entries, self.mentions(scope)) if self.concerns(scope) else {}
        return list({each.id: each for each in (*entries, *rewritten(scope, entries, changed))}.values())


def rewritten(
    scope: Scope,
    entries: Sequence[Entry],
    changed: Mapping[str, Mention | None],
    added: Sequence[Mention] = (),
) -> list[Entry]:
    """The writes that change or remove these mentions, by id. Only the entries that they bear on are derived."""
    if not changed:
        return []
    chains = archive.chains([archive.restored(each) for each in entries if each.mentions])
    touched = (chain for chain in chains if any(m.id in changed for each in chain for m in each.mentions))
    return withdrawal.without(scope, [entry for chain in touched for entry in chain], changed, added)


def _versions(acts: Iterable[Act]) -> dict[str, int]:
    """The time of each edit, oldest first, and "" for a delete. One that is sent again keeps its first rank."""
    found: dict[str, int] = {}
    for each in acts:
        if isinstance(each, Amendment):
            found.setdefault(each.version, min(each.said_us, each.sent_us))
    return found


def _is_delta(turn: Turn, heard: Sequence[Hearing]) -> bool:
    """A version begins with a text before it, or with the stem of one, and a delta does not."""
    last, content = heard[-1], turn.content
    follows = last.stem and len(content) <= LONGEST_PIECE and turn.said_us - last.said_us < STREAM_PAUSE_US
    if not (turn.form == "piece" or follows):
        return False
    starts = {text_hash(replace(turn, content=content[:n])) for n in range(1, len(content) + 1)}
    return starts.isdisjoint(known for each in heard for known in (each.text, each.stem))


def _opt_outs(acts: Iterable[Act]) -> list[Withheld]:
    return [each for each in acts if isinstance(each, Withheld) and each.reason == "opted_out"]


def _place(scope: Scope, said: Evidence) -> Scope:
    return replace(scope, user_id=said.user_id) if said.user_id else scope


def _blank(turn: Turn, fate: Fate | None) -> Turn:
    """An edited turn keeps the speaker and the tags, which its edit inherits."""
    if fate is None:
        return turn
    return replace(turn, content="") if fate == "edited" else replace(turn, content="", name=None, tags=None)


def _with_window(claim: Claim, found: Extraction) -> Claim:
    """Extractions of earlier releases name their turns once, and not in each claim that shows them to the arbiter."""
    if claim.drew_on or "\n" not in claim.exchange:
        return claim
    marks = tuple(TurnId.of(each).mark for each in found.turn_ids)
    first_us = found.first_us or claim.evidence.said_us
    return replace(claim, drew_on=Drawn(marks, first_us, claim.evidence.sent_us))
