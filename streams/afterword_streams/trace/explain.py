"""Where each turn of a session is, given its records. There is no I/O here."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from afterword.records import Scope, Turn, Window
from afterword.times import to_datetime
from afterword.trace import TracedCall, TracedClaim, TracedTurn, TracedWindow, TurnState
from afterword_core.records import Extraction, Said, Skipped
from afterword_core.turns import TurnId
from afterword_extractors.llm.usage import NANO
from afterword_streams.extract.output import window_key
from afterword_streams.log.topics import StageName
from afterword_streams.trace import wording
from afterword_streams.trace.claims import Memories, cause_of_wait
from afterword_streams.trace.gather import LeftOut, Placed, Trail
from afterword_streams.trace.unread import Unread, unread_in

Gone = Callable[[Scope, Turn], str | None]
"""Given a scope, a `Turn.id` and the times at which it was said and sent: what has taken its text away."""

_OF_SINGLE_TURNS = "erased", "deleted", "edited"
"""A window counts these skips for some of its turns, and any other for all."""


class _Outcome(NamedTuple):
    state: TurnState
    explanation: str
    reason: str | None = None
    dead_letter_id: str | None = None


_DELETED = _Outcome("deleted", wording.DELETED)
_LATEST = 2**62, 2**62


@dataclass
class _History:
    """All copies and parts of one turn under one scope."""

    trail: Trail
    said: list[Placed[Said]] = field(default_factory=list)
    parts: list[tuple[Placed[Window], Turn]] = field(default_factory=list)

    @property
    def turns(self) -> list[Turn]:
        return [each.record.turn for each in self.said] + [turn for _, turn in self.parts]

    @property
    def windows(self) -> list[Placed[Window]]:
        return list({window.offset: window for window, _ in self.parts}.values())

    def without(self, ids: Container[str]) -> "_History":
        said = [each for each in self.said if each.record.turn.id not in ids]
        return _History(
            self.trail, said, [(window, turn) for window, turn in self.parts if turn.id not in ids]
        )

    def keep_last_reading(self) -> None:
        """A turn is read again when the reply before it changes."""
        last = max((TurnId.of(turn.id).reading for _, turn in self.parts), default="")
        self.parts = [(window, turn) for window, turn in self.parts if TurnId.of(turn.id).reading == last]


class Explainer:
    def __init__(self, trails: Sequence[Trail], memories: Memories, gone: Gone) -> None:
        """The first trail is that of the account, and any others those of the ids that were merged into it."""
        self._trails, self._memories, self._gone = trails, memories, gone
        self._unread: dict[tuple[Scope, str], Unread] = {
            (trail.scope, id): reason for trail in trails for id, reason in self._unread_in(trail)
        }

    def turns(self) -> list[TracedTurn]:
        traced, known = [], set[tuple[str, str]]()
        by_root: dict[str, list[_History]] = defaultdict(list)
        for trail in self._trails:
            for root, history in _histories(trail).items():
                known.add((trail.scope.user_id, root))
                by_root[root] += [] if self._belongs_elsewhere(history) else [history]
        for root, histories in by_root.items():
            # An edit that was sent under another of the user's ids before their merge stands in for its turn.
            kept = [each for each in histories if not self._is_replaced(each)] or histories[:1]
            traced += [each for history in kept for each in self._turn(root, history)]
        for trail in self._trails:
            traced += self._left_out(trail, by_root)
        traced += [self._from_store(each) for each in self._memories.by_turn if each not in known]
        return sorted(traced, key=lambda each: each.timestamp)

    def windows(self, turns: Sequence[TracedTurn]) -> list[TracedWindow]:
        wanted = {id for turn in turns for id in turn.window_ids}
        return [
            _window(placed, _extraction_of(trail, placed.record))
            for trail in self._trails
            for id, placed in trail.windows.items()
            if id in wanted
        ]

    def _unread_in(self, trail: Trail) -> Iterator[tuple[str, Unread]]:
        for _, _, window in trail.windows.values():
            if found := _extraction_of(trail, window):
                read = [each for each in window.turns if each.id in found.record.turn_ids] or window.turns
                yield from unread_in(replace(window, turns=read), found.record).items()

    def _belongs_elsewhere(self, history: _History) -> bool:
        """For edits that were read again beside their turn, in another namespace or under another user id."""
        return all(
            any(
                each.homes.get(str(TurnId.of(turn.id).text)) not in (None, history.trail.scope)
                for each in self._trails
            )
            for turn in history.turns
        )

    def _is_replaced(self, history: _History) -> bool:
        return all(self._gone(history.trail.scope, each) == "edited" for each in history.turns)

    def _turn(self, id: str, history: _History) -> Iterator[TracedTurn]:
        # The windower gives an erased turn that is sent again its first time back, so one copy that is gone tells.
        gone = {each.id: fate for each in history.turns if (fate := self._gone(history.trail.scope, each))}
        if not (turns := [each for each in history.turns if gone.get(each.id) != "erased"]):
            return
        first, edited = turns[0], any(TurnId.of(each.id).version for each in turns)
        if not (history := history.without(gone)).turns:
            yield _traced(first, self._without_text(id, set(gone.values())))
            return
        text, repeats = history.turns[0].content, _repeats(history)
        history.keep_last_reading()
        claims = self._memories.claims_of(
            (history.trail.scope.user_id, id),
            {each.id for _, each in history.parts},
            list(self._extractions(history)),
        )
        unread = (self._unread.get((history.trail.scope, each.id)) for _, each in history.parts)
        outcome = _outcome(history, first, claims, next(filter(None, unread), None))
        same = sum(each.content == text for each in repeats)
        explanation = wording.EDITED * edited + outcome.explanation + wording.repeated(same)
        yield replace(
            _traced(first, outcome._replace(explanation=explanation)),
            repeats=same,
            window_ids=[each.record.id for each in history.windows],
            claims=claims,
        )
        for each in repeats:
            if each.content != text:
                yield _traced(each, _Outcome("skipped", wording.skipped("repeat"), "repeat"))

    def _without_text(self, root: str, fates: set[str]) -> _Outcome:
        """Of a turn of which no known text stands."""
        if "deleted" in fates:
            return _DELETED
        for trail in self._trails:
            for each in trail.left_out:
                if each.id != root == TurnId.of(each.id).root and not self._lost(trail, each):
                    return _outcome_at_intake(each)
        if not fates - {"edited"} and self._gone(self._trails[0].scope, Turn(root, "", "user", "", *_LATEST)):
            return _Outcome("open", wording.EDIT_OPEN)
        reason = min(fates - {"edited"}, default="edited")
        return _Outcome("skipped", wording.skipped(reason), reason)

    def _lost(self, trail: Trail, each: LeftOut) -> str | None:
        """What has become of it since. Why intake left it out is its note's to say."""
        note = each.note
        fate = self._gone(trail.scope, Turn(each.id, note.turn_id, "user", "", note.said_us, note.sent_us))
        return None if fate == note.reason else fate

    def _extractions(self, history: _History) -> Iterator[tuple[Trail, Placed[Extraction]]]:
        """A former id's extraction is passed on to its account, if it was not applied before the merge."""
        for window in history.windows:
            for trail in (self._trails[0], history.trail):
                if found := _extraction_of(trail, window.record):
                    yield trail, found
                    break

    def _left_out(self, trail: Trail, listed: Container[str]) -> Iterator[TracedTurn]:
        """`listed` are the roots of the turns that intake passed on. Those show their own edits and deletes."""
        taken = {(each.record.turn.turn_id, each.record.turn.role) for each in trail.said}
        notes = {(TurnId.of(each.id).root, each.note.reason): each for each in trail.left_out[::-1]}
        deleted = set()
        for each in reversed(notes.values()):
            note, root, lost = each.note, TurnId.of(each.id).root, self._lost(trail, each)
            retried = note.dead_letter_id and (note.turn_id, note.role) in taken
            is_shown = root in listed and (lost or root != each.id or note.reason == "opted_out")
            if retried or is_shown or lost in ("erased", "edited"):
                continue
            if not lost:
                yield _traced(note, _outcome_at_intake(each))
            elif root not in deleted:
                deleted.add(root)
                yield _traced(note, _DELETED)

    def _from_store(self, key: tuple[str, str]) -> TracedTurn:
        """A turn that is past the topics' retention, or came with a backup."""
        evidence = next(iter(self._memories.by_turn[key].values())).claim.evidence
        turn = Turn(evidence.event_id, evidence.turn_id or "", "user", "", evidence.said_us, evidence.sent_us)
        traced = _traced(turn, _Outcome("extracted", wording.NO_DETAILS))
        return replace(traced, claims=self._memories.claims_of(key, set(), []))


def _histories(trail: Trail) -> dict[str, _History]:
    histories: dict[str, _History] = defaultdict(lambda: _History(trail))
    for said in trail.said:
        if not TurnId.of(said.record.turn.id).context:
            histories[TurnId.of(said.record.turn.id).root].said.append(said)
    for window in trail.windows.values():
        for turn in window.record.turns:
            if not TurnId.of(turn.id).context:
                histories[TurnId.of(turn.id).root].parts.append((window, turn))
    return histories


def _repeats(history: _History) -> list[Turn]:
    """The later copies that went into no window."""
    seen, taken, repeats = set(), {turn.offset for _, turn in history.parts}, []
    for offset, _, said in history.said:
        if said.turn.id in seen and offset not in taken and not said.attempt:
            repeats.append(said.turn)
        seen.add(said.turn.id)
    return repeats


def _traced(turn: Turn | Skipped, outcome: _Outcome) -> TracedTurn:
    return TracedTurn(turn.turn_id, turn.role, to_datetime(turn.said_us), *outcome, author=turn.author)


def _outcome_at_intake(left_out: LeftOut) -> _Outcome:
    note, edited = left_out.note, bool(TurnId.of(left_out.id).version)
    if note.dead_letter_id:
        return _dead("intake", note.reason, note.dead_letter_id)
    return _Outcome("skipped", wording.EDITED * edited + wording.skipped(note.reason), note.reason)


def _outcome(history: _History, turn: Turn, claims: Sequence[TracedClaim], unread: Unread | None) -> _Outcome:
    """A split turn is as far as its slowest part."""
    trail, outcomes = history.trail, list[_Outcome | None]()
    if history.said and all(part.continues for _, part in history.parts):
        outcomes.append(_before_its_window(history, bool(claims)))
    outcomes += [_in_its_window(trail, each) for each in history.windows]
    outcomes += [
        _Outcome(
            "waiting" if each.fate == "waiting" else "dead_lettered",
            each.explanation,
            each.reason,
            each.dead_letter_id,
        )
        for each in claims
        if each.fate in ("waiting", "dead_lettered")
    ]
    unfinished = [each for each in outcomes if each and each.state not in ("skipped", "extracted")]
    if unfinished:
        return unfinished[0]
    skipped = next(filter(None, outcomes)) if all(outcomes) else None
    if unread:
        gave = f"{wording.extracted(len(claims))} " if claims else ""
        return _Outcome(skipped.state if skipped else "extracted", gave + wording.unread(unread), unread)
    if skipped:
        return skipped
    nothing = wording.NO_CLAIM if turn.role == "user" else wording.CONTEXT_ONLY
    return _Outcome("extracted", wording.extracted(len(claims)) if claims else nothing)


def _before_its_window(history: _History, remembered: bool) -> _Outcome:
    trail, checkpoint = history.trail, history.trail.checkpoints["window"]
    offset = max(history.said, key=lambda each: each.record.attempt).offset
    if offset >= checkpoint.through:
        return _waiting(trail, "window")
    if letter := trail.letters.get(("window", offset)):
        return _dead(letter.stage, letter.reason, letter.id)
    if offset >= checkpoint.offset:
        return _Outcome("open", wording.OPEN)
    # The window of its first copy is past the retention.
    if remembered:
        return _Outcome("extracted", wording.NO_DETAILS)
    return _Outcome("skipped", wording.skipped("repeat"), "repeat")


def _in_its_window(trail: Trail, window: Placed[Window]) -> _Outcome | None:
    """None if the extractor read it."""
    if not (found := _extraction_of(trail, window.record)):
        done = trail.checkpoints["extract"].has_counted(trail.scope, window.offset, window.record.backfill)
        return _Outcome("extracted", wording.NO_DETAILS) if done else _waiting(trail, "extract")
    for name in found.record.counts:
        kind, _, reason = name.partition(":")
        if kind == "dead_letters":
            return _dead("extract", reason, window_key(window.record.id, window.record.attempt))
        if kind == "skipped" and reason not in _OF_SINGLE_TURNS:
            return _Outcome("skipped", wording.skipped(reason), reason)
    return None


def _extraction_of(trail: Trail, window: Window) -> Placed[Extraction] | None:
    found = trail.extractions.get(window.id)
    return found if found and found.record.attempt >= window.attempt else None


def _waiting(trail: Trail, stage: StageName) -> _Outcome:
    cause = cause_of_wait(trail.checkpoints[stage], trail.scope.tenant_id)
    return _Outcome("waiting", wording.waiting(stage, cause), stage)


def _dead(stage: str, reason: str, id: str) -> _Outcome:
    return _Outcome("dead_lettered", wording.dead_lettered(stage, reason, id), reason, id)


def _window(placed: Placed[Window], found: Placed[Extraction] | None) -> TracedWindow:
    window = placed.record
    traced = TracedWindow(window.id, window.trigger, to_datetime(placed.appended_us), len(window.turns))
    if found is None:
        return traced
    named = [reason for _, reason in found.record.refusals]
    unnamed = {
        reason: left
        for name, amount in found.record.counts.items()
        if (reason := name.removeprefix("refused:")) != name and (left := amount - named.count(reason)) > 0
    }
    return replace(traced, call=_call(found.record), refused_by_reason=unnamed)


def _call(found: Extraction) -> TracedCall | None:
    counts = found.shared_call or found.counts
    if not (found.model or counts.get("model_calls")):
        return None
    return TracedCall(
        found.model,
        found.prompt_version,
        model_calls=counts.get("model_calls", 0),
        prompt_tokens=counts.get("tokens:prompt", 0),
        completion_tokens=counts.get("tokens:completion", 0),
        cost_dollars=counts.get("nanodollars", 0) / NANO,
        shared_by=found.shared_call.get("windows", 1),
        reused=found.reused,
    )
