"""Where and when things were said: a user's chats, and the filter by session and time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple, Self

from afterword.errors import Rejected
from afterword.times import DAY, to_datetime, to_us
from afterword.views.records import ChatSession
from afterword_core.entries import Entry
from afterword_core.turns import TurnId

_NEVER, _ALWAYS = -(2**62), 2**62


class Occasion(NamedTuple):
    """Any session and any time, unless they are given. Both ends count."""

    session_id: str | None = None
    since_us: int = _NEVER
    until_us: int = _ALWAYS

    @classmethod
    def named(cls, session_id: str | None, since: str | None, until: str | None) -> Self:
        """A bare date is that whole day in UTC. Raises `Rejected` for what is no time, or no span of time."""
        since_us = _NEVER if since is None else _moment("since", since, 0)
        until_us = _ALWAYS if until is None else _moment("until", until, DAY - 1)
        if since_us > until_us:
            raise Rejected("invalid_request", "`since` is later than `until`")
        return cls(session_id, since_us, until_us)

    def gave(self, entry: Entry) -> bool:
        """Whether one of its sources was said then and there."""
        return any(
            self.session_id in (None, each.session_id) and self.since_us <= each.said_us <= self.until_us
            for each in entry.evidence
        )

    def overlaps(self, chat: ChatSession) -> bool:
        in_time = to_us(chat.started_at) <= self.until_us and self.since_us <= to_us(chat.ended_at)
        return in_time and self.session_id in (None, chat.session_id)


def _moment(name: str, text: str, into_day_us: int) -> int:
    with suppress(ValueError):
        return to_us(datetime.combine(date.fromisoformat(text), datetime.min.time())) + into_day_us
    with suppress(ValueError):
        return to_us(datetime.fromisoformat(text))
    raise Rejected("invalid_request", f"`{name}` must be a date or an RFC 3339 time, such as 2026-03-02")


class Spoken(NamedTuple):
    """A turn, without its words."""

    session_id: str
    id: str
    """Its `Turn.id` as first sent."""
    said_us: int


def chats_of(logged: Iterable[Spoken], entries: Sequence[Entry], now_us: int) -> list[ChatSession]:
    """The last spoken in first. A turn is known from the log, or else from a memory that cites it."""
    cited = (
        Spoken(each.session_id, TurnId.of(each.event_id).root, each.said_us)
        for entry in entries
        for each in entry.evidence
        if each.session_id and each.turn_id
    )
    times: dict[str, dict[str, int]] = defaultdict(dict)
    for turn in (*logged, *cited):
        times[turn.session_id].setdefault(turn.id, turn.said_us)
    summaries = _summaries(entries, now_us)
    chats = [
        ChatSession(
            session_id,
            to_datetime(min(turns.values())),
            to_datetime(max(turns.values())),
            len(turns),
            " ".join(summaries[session_id]) or None,
        )
        for session_id, turns in times.items()
    ]
    return sorted(chats, key=lambda chat: (chat.ended_at, chat.session_id), reverse=True)


def _summaries(entries: Sequence[Entry], now_us: int) -> dict[str, list[str]]:
    """Those of each session's windows, in order. A corrected one has its new text."""
    by_id = {entry.id: entry for entry in entries}
    found: dict[str, list[str]] = defaultdict(list)
    told = [
        (each, entry)
        for entry in entries
        if entry.recap == "chat" and entry.status != "removed"
        for each in entry.evidence
    ]
    for said, entry in sorted(told, key=lambda pair: (pair[0].said_us, pair[1].id)):
        seen = {entry.id}
        while (
            (heir := by_id.get(entry.superseded_by or ""))
            and heir.id not in seen
            and heir.status != "removed"
        ):
            entry = heir
            seen.add(heir.id)
        served = entry.status_at(now_us) in ("current", "disputed")
        if served and said.session_id and entry.text not in found[said.session_id]:
            found[said.session_id].append(entry.text)
    return found
