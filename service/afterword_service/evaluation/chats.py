"""A set of chats: events, the claims that they hold, and later requests. `sets/README.md` gives the format."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from afterword.errors import Misconfigured
from afterword.records import USER, Kind
from afterword.times import to_us
from afterword_service.evaluation.labels import Dataset, read_index, read_lines

SHIPPED = Path(__file__).parent / "sets"

Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class LabelledClaim(msgspec.Struct, frozen=True):
    id: Text
    user_id: str
    session_id: str
    turn_id: str
    quote: str
    text: Text
    state: Literal["current", "ended", "forgotten", "lapsed", "retraction"]
    kind: Kind = "fact"
    subject: str = USER
    attribute: str = ""
    value: str = ""
    language: str = "en"
    ends: tuple[str, ...] = ()
    same: tuple[str, ...] = ()


class Request(msgspec.Struct, frozen=True):
    user_id: str
    message: Text
    needs: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    """Any one of these claims meets the need."""
    language: str = "en"


class _About(msgspec.Struct):
    version: Literal[1]
    as_of: datetime


@dataclass
class Chats:
    dataset: Dataset
    claims: list[LabelledClaim]
    requests: list[Request]
    as_of_us: int | None
    """When the claims' states hold, and so when memory is read. None is now."""

    @cached_property
    def facts(self) -> dict[str, frozenset[str]]:
        """For each claim's id, those of all the claims that state the same fact."""
        facts = {claim.id: frozenset([claim.id]) for claim in self.claims}
        for claim in self.claims:
            joined = facts[claim.id].union(*(facts[other] for other in claim.same))
            facts |= dict.fromkeys(joined, joined)
        return facts


def load_chats(name: str) -> Chats:
    """`name` is that of a shipped set, or else a folder. Raises `Misconfigured` at the first bad line."""
    shipped = sorted(each.name for each in SHIPPED.iterdir() if each.is_dir())
    folder = SHIPPED / name if name in shipped else Path(name)
    if not folder.is_dir():
        raise Misconfigured(f"{name} is neither a folder nor a shipped set ({', '.join(shipped)})")
    events, index = read_index([folder / "events.jsonl"], None)
    known: dict[str, str] = {}

    def check_ids(user_id: str, ids: tuple[str, ...]) -> None:
        if unknown := [each for each in ids if known.get(each) != user_id]:
            raise ValueError(f"this user has no earlier claim {unknown[0]!r}")

    def claim(line: LabelledClaim) -> LabelledClaim:
        session = index.users[index.scope(line.user_id, None)].get(line.session_id)
        if session is None or line.turn_id not in session.user_turn_ids:
            raise ValueError(f"session {line.session_id!r} has no user's turn {line.turn_id!r}")
        if line.id in known:
            raise ValueError(f"there is already a claim {line.id!r}")
        check_ids(line.user_id, line.ends + line.same)
        known[line.id] = line.user_id
        return line

    def request(line: Request) -> Request:
        check_ids(line.user_id, line.needs)
        return line

    claims = read_lines(folder / "claims.jsonl", LabelledClaim, claim)
    requests = read_lines(folder / "queries.jsonl", Request, request)
    return Chats(Dataset(events, index.kept, [], []), claims, requests, _as_of(folder / "set.json"))


def _as_of(path: Path) -> int | None:
    if not path.exists():
        return None
    try:
        return to_us(msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_About).as_of)
    except (OSError, ValueError) as error:
        raise Misconfigured(f"cannot read {path}: {error}") from None
