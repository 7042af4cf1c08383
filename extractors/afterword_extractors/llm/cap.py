"""The most tokens that a reply may take, and the signs that a reply or a prompt met a limit."""

from afterword.text import estimate_tokens
from afterword_extractors.llm.usage import Usage

FIRST_CAP = 4096
HIGHEST_CAP = 32_768
LOWEST_CAP = 256
_GROWTH = 4
_SMALLEST_CONTEXT = 1024


class OutputCap:
    """Rises when replies run out of tokens, and falls to what the server and its context allow."""

    def __init__(self, setting: int | None) -> None:
        self._tokens = self._needed = setting or FIRST_CAP
        self._highest = setting or HIGHEST_CAP
        self._context: int | None = None

    def beside(self, *prompt: str) -> int | None:
        """None when the context is nearly full: a server then gives whatever room is left."""
        if self._context is None:
            return self._tokens
        room = self._context - sum(map(estimate_tokens, prompt))
        return min(self._tokens, room) if room >= LOWEST_CAP else None

    def answered(self, sent: int | None, used: int) -> None:
        if sent and used > self._needed:
            self._needed = sent

    def raise_above(self, sent: int) -> bool:
        """False at the highest. The model then runs on without end, so rises that no reply needed are undone."""
        if sent >= self._highest:
            self._tokens = min(self._needed, self._highest)
            return False
        self._tokens = max(self._tokens, min(sent * _GROWTH, self._highest))
        return True

    def lower_below(self, sent: int, figures: tuple[int, ...]) -> bool:
        """`figures` are the numbers in an error about the cap. False if they do not show it to be too high."""
        stated = max((each for each in figures if LOWEST_CAP <= each < sent), default=0)
        if not stated and (sent not in figures or sent <= LOWEST_CAP):
            return False
        self._highest = min(self._highest, stated or sent // 2)
        self._tokens = min(self._tokens, self._highest)
        return True

    def share_context(self, tokens: int | None) -> None:
        """Notes that the prompt and the cap together must fit in so many tokens."""
        self._context = tokens or self._context


def ran_out(cap: int | None, usage: Usage, answer: str, text: str) -> bool:
    """Whether a higher cap could let a cut reply finish.

    It could not if the reply stopped well short of the cap, or is so much longer than the `text` it
    answers that the model must be repeating itself.
    """
    if cap is None or len(answer) > max(FIRST_CAP, 4 * len(text)):
        return False
    return usage.completion >= 0.9 * cap if usage.completion else not answer


def read_too_few(tokens_read: int, prompt: str) -> bool:
    """Whether the server surely dropped part of the prompt: no tokenizer makes fewer tokens than words."""
    if tokens_read < _SMALLEST_CONTEXT:
        return False
    unspaced = (len(prompt.encode("utf-8", "surrogatepass")) - len(prompt)) // 6  # As in Chinese or Thai.
    return tokens_read < max(len(prompt.split()), unspaced)


def read_to_a_limit(tokens_read: int, prompt: str) -> bool:
    """Whether Ollama probably did. It cuts a prompt to its context or half of it, give or take a few tokens."""
    at_limit = tokens_read >= _SMALLEST_CONTEXT and (tokens_read + 1) % _SMALLEST_CONTEXT <= 5
    return at_limit and estimate_tokens(prompt) > tokens_read
