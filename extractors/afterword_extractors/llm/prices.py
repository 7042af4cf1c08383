"""What tokens cost."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

NANO = 10**9
CACHE_WRITE_PREMIUM = 1.25
"""What OpenAI and Anthropic charge for a token written to the cache, as a multiple of the prompt's price."""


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
