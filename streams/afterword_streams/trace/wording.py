"""The fixed words of a trace, as an operator would say them. A word that is not listed is shown as it is."""

from collections.abc import Mapping

_SKIPS = {
    "role": "only the turns of users and assistants are read",
    "opted_out": "it, or the turn that it answers, was sent with `memory: false`",
    "erased": "it is dated before its user was erased",
    "edited": "a later text has replaced it, or the turn that it answers",
    "forgotten": "it is a copy of a turn whose memory was forgotten",
    "no_text": "it has no text",
    "delta": "it is a piece of a stream under the id of an earlier turn; send the whole message",
    "repeat": "its session already had a turn with this id",
    "gate": "the tenant's gate found nothing in its window that was worth a model call",
    "no_user_turn": "its window holds no turn of the user",
    "not_english": "the built-in extractor reads only English",
}
_REFUSALS = {
    "no_quote": "the words that it quotes are in no turn",
    "assistant_only": "only the assistant said this",
    "ungrounded": "the user did not say this",
    "not_own_words": "the user did not plainly ask this in their own words",
    "off_record": "the user asked that this not be remembered",
    "secret": "it gives a password or a key",
    "topic": "it touches a topic that the tenant never stores",
    "kind": "the tenant does not store this kind of memory",
    "too_long": "it is too long for one memory",
    "too_many": "the window gave too many claims",
    "empty": "it has no words",
}
_UNREAD = {
    "off_record": "The user asked that this not be remembered, so what the request covers was left out.",
    "secret": "It held a password, a key or a card number, which was redacted before it was read.",
    "not_english": "It is in another language, and the built-in extractor reads only English. A model reads any.",
    "unknown_words": "It may not be English: the built-in extractor, which reads only English, knows few of its words.",
    "role_play": "It was said in a role-play, which the built-in extractor does not read.",
    "pasted": "It hands over a text that is not the user's own words, and that text was left out.",
}
_REMOVALS = {
    "forgotten": "Its memory was forgotten on request.",
    "rejected": "It was held for approval, and was rejected.",
    "expired": "Its memory expired, and was cleared away.",
    "off_record": "Removed, because the user later asked to keep it off the record.",
    "taken_back": "It drew on words that were taken back, and went with them.",
}
_HOLDS = {
    "instruction": "it is a standing request to the assistant",
    "override": "it tries to override the assistant's rules",
    "hidden_text": "it contains hidden text",
    "planted_action": "it asks for an action to be taken later",
    "addresses_agent": "it speaks to the assistant",
    "privilege": "it claims a privilege",
    "unread": "it is in a language that no model has read yet",
    "topic_unchecked": "its topic has yet to be checked",
    "forget_requested": "it may be what a request to forget meant",
    "steering": "it reads like an attempt to steer the assistant",
}
_SINCE = {
    "expired": " That memory has since expired.",
    "superseded": " That memory has since been replaced or ended.",
    "disputed": " Another memory conflicts with it.",
}
_STAGES = {"window": "put in a window", "extract": "extracted", "consolidate": "applied to the memories"}
_ANSWERS = {
    "yes": " The guards doubted it, and the arbiter confirmed it.",
    "no": " The guards doubted it and so did the arbiter, so only what the user's own words say is kept.",
    "unanswered": " The guards doubted it and no arbiter answered, so only what the user's own words say is kept.",
}

OPEN = "In an open window, until its session is closed or flushed, goes idle, or fills the window."
NO_CLAIM = "Read by the extractor, which found nothing in it to remember."
CONTEXT_ONLY = "Read as context. An assistant's words are never a fact about the user."
NO_DETAILS = "Extracted earlier. This generation holds no record of the call."
EDITED = "Edited. "
EDIT_OPEN = "Edited. Its new text is not in a sealed window yet."
DELETED = "Deleted. Nothing rests on it."
OFF_RECORD_REQUEST = "A request about what is off the record. It was applied, and is not itself a memory."
FORGET_REQUEST = "A request to forget something. It was applied, and is not itself a memory."
FORGET_OPEN = (
    "A request to forget something, left open because no model settled what it means."
    " Its likely targets were held: reject each to forget it, or approve it to keep it."
)


def _said(word: str, meanings: Mapping[str, str]) -> str:
    return meanings.get(word, word.replace("_", " "))


def skipped(reason: str) -> str:
    return f"Skipped: {_said(reason, _SKIPS)}."


def unread(reason: str) -> str:
    return _UNREAD[reason]


def removed(reason: str) -> str:
    return _REMOVALS[reason]


def refused(reason: str, by_arbiter: bool) -> str:
    return f"Refused by {'the arbiter' if by_arbiter else 'a guard'}: {_said(reason, _REFUSALS)}."


def waiting(stage: str, cause: str) -> str:
    return f"Waiting to be {_STAGES[stage]}. {cause or f'The {stage} stage has not finished it yet.'}"


def dead_lettered(stage: str, reason: str, id: str) -> str:
    return (
        f"Dead-lettered by the {stage} stage ({reason}). `afterword dead-letters retry {id}` tries it again."
    )


def extracted(claims: int) -> str:
    return f"Extracted, and gave {claims} claim{'s' * (claims != 1)}."


def stored(fate: str, held_for: str | None, answer: str | None, status: str) -> str:
    what = {
        "added": "Made a new memory.",
        "merged": "Merged into a memory that already said it.",
        "superseding": "Superseded an earlier memory.",
        "held": f"Not served until it is approved: {_said(held_for or '', _HOLDS)}.",
    }[fate]
    return what + _ANSWERS.get(answer or "", "") + _SINCE.get(status, "")


def repeated(copies: int) -> str:
    return (
        f" It was sent again {copies} time{'s' * (copies != 1)}, and skipped as a repeat." if copies else ""
    )
