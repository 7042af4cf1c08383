"""What became of a session's turns and claims: the answer of `GET /v1/trace` and of `afterword trace --json`.

A trace holds no text of a turn. Its only words are those of memories that are stored now.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from afterword.memory import Status
from afterword.records import Trigger

TurnState = Literal["skipped", "open", "waiting", "extracted", "dead_lettered", "deleted"]
ClaimFate = Literal[
    "added",
    "merged",
    "superseding",
    "held",
    "refused",
    "waiting",
    "dead_lettered",
    "forget_request",
    "removed",
]
ArbiterAnswer = Literal["yes", "no", "topic", "unanswered"]


class TracedMemory(Struct):
    id: str
    text: str
    status: Status


class TracedClaim(Struct):
    fate: ClaimFate
    explanation: str
    """A sentence for people."""
    reason: str | None = None
    """A fixed word: why it was refused, held, removed or dead-lettered."""
    text: str | None = None
    """Null unless the claim is part of a memory."""
    quote: str | None = None
    doubted: bool = False
    """Whether the guards left it to the arbiter."""
    arbiter: ArbiterAnswer | None = None
    memory: TracedMemory | None = None
    """The memory that it made or joined, as that is now."""
    superseded: list[TracedMemory] = []
    """The memories that it ended."""
    dead_letter_id: str | None = None


class TracedTurn(Struct):
    turn_id: str
    role: str
    timestamp: datetime
    state: TurnState
    explanation: str
    """A sentence for people."""
    reason: str | None = None
    """A fixed word: why it was skipped, dead-lettered or not read in full, or the stage that it waits for."""
    dead_letter_id: str | None = None
    repeats: int = 0
    """How many later copies of it were skipped."""
    window_ids: list[str] = []
    """A long turn is split over several."""
    claims: list[TracedClaim] = []
    author: str = ""
    """In a group, the user id under which it was sent."""


class TracedCall(Struct):
    """How a window was extracted. The figures of a shared call are those of the whole call."""

    model: str
    prompt_version: str
    model_calls: int
    prompt_tokens: int
    completion_tokens: int
    cost_dollars: float
    shared_by: int
    """How many windows were read in this call."""
    reused: bool
    """Whether a replay took the claims from an earlier generation, at no cost."""


class TracedWindow(Struct):
    id: str
    trigger: Trigger
    sealed_at: datetime
    turns: int
    call: TracedCall | None = None
    """Null while it waits, and if no extractor read it."""
    refused_by_reason: dict[str, int] = {}
    """Refused claims that name no turn, such as malformed ones."""


class Trace(Struct, tag="trace.v1"):
    tenant_id: str
    user_id: str
    namespace: str
    session_id: str
    generation: int
    turns: list[TracedTurn]
    """In the order in which they were said."""
    windows: list[TracedWindow]
    intake_behind: bool
    """Intake has events to read yet, and turns among those are not listed."""
    other_namespaces: list[str] = []
    """Those that hold turns of this session too, if the caller reaches them. The default one is empty."""
