"""The tokens that a call used, and what they cost."""

from collections import Counter
from dataclasses import dataclass

import msgspec

from afterword_core.metrics import MODEL_COST, MODEL_TOKEN_DETAILS, MODEL_TOKENS
from afterword_extractors.llm.prices import NANO, Price

MAX_TOKENS_PER_CALL = 10**8


@dataclass(frozen=True)
class Usage:
    """`reasoning` is part of `completion`, and `cached` and `cache_write` are parts of `prompt`."""

    prompt: int = 0
    completion: int = 0
    reasoning: int = 0
    cached: int = 0
    cache_write: int = 0

    def count(self, price: Price | None, purpose: str, counts: Counter[str]) -> None:
        for tally, metric, kinds in (
            ("tokens", MODEL_TOKENS, ("prompt", "completion")),
            ("token_details", MODEL_TOKEN_DETAILS, ("reasoning", "cached", "cache_write")),
        ):
            for kind in kinds:
                if tokens := getattr(self, kind):
                    counts[f"{tally}:{kind}"] += tokens
                    metric.labels(purpose, kind).inc(tokens)
        if price:
            cost = price.nanodollars(self.prompt, self.completion, self.cached, self.cache_write)
            counts["nanodollars"] += cost
            MODEL_COST.labels(purpose).inc(cost / NANO)


def usage_of(stated: msgspec.Raw) -> Usage:
    """A figure that cannot be one call's count of tokens is taken as not reported."""
    top = _fields(stated)
    inputs, outputs = (_fields(top.get(f"{side}_tokens_details")) for side in ("prompt", "completion"))
    prompt, shown, total = (_tokens(top, f"{name}_tokens") for name in ("prompt", "completion", "total"))
    # Gemini bills reasoning as output, and reports it only in the total.
    hidden = max(0, total - prompt - shown) if prompt else 0
    reasoning = min(_tokens(outputs, "reasoning_tokens") or hidden, shown + hidden)
    # Gateways in front of Claude pass on Anthropic's names.
    cached = min(_tokens(inputs, "cached_tokens") or _tokens(top, "cache_read_input_tokens"), prompt)
    written = _tokens(inputs, "cache_write_tokens") or _tokens(top, "cache_creation_input_tokens")
    return Usage(prompt, shown + hidden, reasoning, cached, min(written, prompt - cached))


def _fields(raw: msgspec.Raw | None) -> dict[str, msgspec.Raw]:
    try:
        return msgspec.json.decode(raw, type=dict[str, msgspec.Raw]) if raw else {}
    except (ValueError, RecursionError):
        return {}


def _tokens(figures: dict[str, msgspec.Raw], name: str) -> int:
    try:
        tokens = msgspec.json.decode(figures[name], type=int, strict=False) if name in figures else 0
    except ValueError:
        return 0
    return tokens if 0 <= tokens <= MAX_TOKENS_PER_CALL else 0
