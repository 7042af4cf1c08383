"""Where every turn is: the answer of `GET /v1/status` and of `afterword status --json`."""

import msgspec


class Status(msgspec.Struct):
    generation: int
    turns: int
    """Accepted, and not skipped since: `open_turns + waiting + extracted + dead_lettered`."""
    open_turns: int
    waiting: int
    extracted: int
    dead_lettered: int
    skipped: int
    skipped_by_reason: dict[str, int]
    rejected: int
    dead_letters: int
    dead_letters_by_reason: dict[str, int]
    expired_unread: int
    open_windows: int
    open_window_bytes: int
    windows: int
    windows_by_trigger: dict[str, int]
    model_calls: int
    model_tokens: dict[str, int]
    model_cost_dollars: float
    claims: int
    refused_by_reason: dict[str, int]
    commands_refused_by_reason: dict[str, int]
    operations: dict[str, int]
    store_writes: int
    write_amplification: float | None
    per_turn: dict[str, float]
    """Model calls, tokens and dollars for each turn that intake accepted."""
    claims_per_memory: float | None
    shares: dict[str, float]
    """Of all claims, those that were merged, superseded another, and were refused."""
    mean_freshness_seconds: float | None
    lag: dict[str, int]
    waiting_on: dict[str, str]
    """Why a stage waits, or else why some of its records do."""
    dead_letters_open: int = 0
    """Neither retried nor erased."""
    waiting_tenants: dict[str, str] = {}
    """Why each of these tenants has records set aside. Their turns count as `waiting`."""
    language_warning: str | None = None
    """Set when recent turns are in languages that the embedder cannot read. Only `afterword status` checks."""
    model_token_details: dict[str, int] = {}
    """Of `model_tokens`, the `reasoning`, `cached` and `cache_write` ones."""
    unread_namespace: int = 0
    """Turns that had a `namespace` or an `agent_id` and no `memory_namespace`, and so went to the default one."""
    paid_turns: int = 0
    """What `write_amplification` and `per_turn` are divided by: all that intake accepted, skipped since or not."""
    backfill_waiting: int = 0
    """The turns of backfill that are not extracted yet. They are among `open_turns` and `waiting`."""
    backfill_lag: dict[str, int] = {}
    """The part of each stage's `lag` that only backfill causes."""

    @property
    def namespace_warning(self) -> str | None:
        if not self.unread_namespace:
            return None
        return (
            f"{self.unread_namespace:,} turns had a `namespace` or an `agent_id` and went to the default namespace;"
            " to keep them apart, send or map that field as `memory_namespace`"
        )
