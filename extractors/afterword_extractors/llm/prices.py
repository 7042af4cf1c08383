"""What tokens cost."""

from dataclasses import dataclass

NANO = 10**9


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. Discounts for cached tokens are left out."""

    prompt: float
    completion: float

    def __post_init__(self) -> None:
        if not (0 <= self.prompt < NANO and 0 <= self.completion < NANO):
            raise ValueError("a price is a number of dollars, 0 or more")

    def nanodollars(self, prompt_tokens: int, completion_tokens: int) -> int:
        return round((prompt_tokens * self.prompt + completion_tokens * self.completion) * NANO / 10**6)
