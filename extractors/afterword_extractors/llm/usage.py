"""The tokens that a call used, and what they cost."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, dataclass

import msgspec

from afterword_core.metrics import MODEL_COST, MODEL_TOKEN_DETAILS, MODEL_TOKENS

MAX_TOKENS_PER_CALL = 10**8


NANO = 10**9
CACHE_WRITE_PREMIUM = 1.25
"""What OpenAI and Anthropic charge for a token written to the cache, as a multiple of the prompt's price."""
FLEX_SHARE = 0.5
"""What the flex tier costs, as a multiple of the standard price."""


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. Reasoning is part of the completion."""

    prompt: float
    completion: float
    cached: float | None = None
    """Discounts differ too much to assume one, so the default is the prompt's price."""
    cache_write: float | None = None

    def __post_init__(self) -> None:
        if not all(each is None or 0 <= each < NANO for each in astuple(self)):
            raise ValueError("a price is a number of dollars, 0 or more")

    def nanodollars(
        self, prompt_tokens: int, completion_tokens: int, cached: int = 0, cache_write: int = 0
    ) -> int:
        """`cached` and `cache_write` tokens are among the prompt's."""
        prompt = self._prompt_cost(prompt_tokens, cached, cache_write)
        return round((prompt + completion_tokens * self.completion) * NANO / 10**6)

    def at_flex(self) -> "Price":
        prompt, completion, *caching = (each and each * FLEX_SHARE for each in astuple(self))
        return Price(prompt, completion, *caching)

    def as_used(self, counts: Mapping[str, int]) -> "Price":
        """The average price of prompts that use the cache as much as those in `counts` did."""
        if not (tokens := counts.get("tokens:prompt", 0)):
            return self
        cached, written = (counts.get(f"token_details:{kind}", 0) for kind in ("cached", "cache_write"))
        return Price(self._prompt_cost(tokens, cached, written) / tokens, self.completion)

    def _prompt_cost(self, tokens: int, cached: int, written: int) -> float:
        read_price = self.prompt if self.cached is None else self.cached
        write_price = self.prompt * CACHE_WRITE_PREMIUM if self.cache_write is None else self.cache_write
        return max(0, tokens - cached - written) * self.prompt + cached * read_price + written * write_price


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
