"""Which topic a memory is filed under. Each has exactly one, so each is on some page."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from afterword.memory import Memory
from afterword_core.views.vocabulary import RELATIONS

MAX_OWN_TOPICS = 30

_ATTRIBUTES = {
    "Profile": "name age birthday relationship_status time_zone speaks language",
    "Home": "home hometown",
    "Work": "employer job",
    "Health and diet": "allergy diet health medication",
    "Family, friends and pets": " ".join([*RELATIONS, "pet family parents children child kids"]),
    "Preferences": "likes dislikes",
}
_BY_WORD = {word: title for title, words in _ATTRIBUTES.items() for word in words.split()}
_VAGUE = ("", "has", "is", "does", "fact", "other", "general", "info", "note")
_BY_KIND = {"preference": "Preferences", "episode": "Events", "instruction": "Instructions"}
_BY_RECAP = {"reply": "What the assistant gave", "chat": "Chats"}


def by_topic(memories: Sequence[Memory]) -> dict[str, list[Memory]]:
    """By title. Any other attribute that several facts share is a topic of its own."""
    others = Counter(
        _attribute(memory) for memory in memories if memory.attribute not in _VAGUE and not _usual(memory)
    )
    shared = {attribute for attribute, count in others.most_common(MAX_OWN_TOPICS) if count > 1}
    topics = defaultdict(list)
    for memory in memories:
        own = _attribute(memory).replace("_", " ").capitalize() if _attribute(memory) in shared else ""
        topics[_usual(memory) or own or "Other facts"].append(memory)
    return dict(sorted(topics.items()))


def _attribute(memory: Memory) -> str:
    return memory.attribute.removeprefix("former_")


def _usual(memory: Memory) -> str | None:
    if memory.recap:
        return _BY_RECAP[memory.recap]
    if memory.kind in ("episode", "instruction"):
        return _BY_KIND[memory.kind]
    attribute = _attribute(memory)
    first = attribute.partition("_")[0]
    return _BY_WORD.get(first if first in RELATIONS else attribute) or _BY_KIND.get(memory.kind)
