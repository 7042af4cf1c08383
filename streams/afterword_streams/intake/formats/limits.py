"""How large input may be. Each limit is stated in docs/reference/input.md."""

from afterword.errors import Rejected

MAX_EVENT_BYTES = 8 * 2**20
MAX_CONVERSATION_BYTES = 32 * 2**20
"""For a whole conversation in a file, where exports carry much metadata and inline media."""
MAX_TEXT_CHARACTERS = 500_000
MAX_STATEMENT_CHARACTERS = 2_000
MAX_ID_CHARACTERS = 512
MAX_MESSAGES = 20_000
MAX_DEPTH = 256
MAX_VALUES = 1_000_000
FREE_UNPACKED_BYTES = 64 * 2**20
MAX_UNPACK_RATIO = 250


def too_large(what: str, limit: int, unit: str) -> Rejected:
    return Rejected("too_large", f"{what} has more than {limit:,} {unit}")
