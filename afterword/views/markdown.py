"""Users' text in Markdown. Nothing in it is markup, a link or a tag."""

import re
import unicodedata

_ACTIVE = re.compile(r"[^ -~]|[\\`*_\[\]<>#|~&$@]|:(?=/)|(?<=www)\.", re.IGNORECASE)
_ENTITIES = {"<": "&lt;", ">": "&gt;", "[": "&#91;", "]": "&#93;"}
"""A backslash would leave a tag or a chat template's token for a model to read."""
_JOINERS = "\u200c\u200d"


def escape(text: str) -> str:
    return _ACTIVE.sub(_inert, " ".join(text.split()))


def _inert(match: re.Match[str]) -> str:
    character = match[0]
    if character.isascii() and character.isprintable():
        return _ENTITIES.get(character, f"\\{character}")
    if not (character.isprintable() or character in _JOINERS):
        return ""
    # A tokeniser may fold a wide bracket to a plain one.
    return f"&#{ord(character)};" if unicodedata.normalize("NFKC", character) in _ENTITIES else character
