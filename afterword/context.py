"""A block of memories that is ready for a prompt."""

from msgspec import Struct

from afterword.memory import Memory


class Context(Struct):
    text: str
    """One `<memories>` block, or empty when not even an empty one fits."""
    memories: list[Memory]
    """What the text shows, in its order."""
