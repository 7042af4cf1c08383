"""What comes along when text is pasted from a web page or a Markdown editor."""

import html
import re

_INLINE = "a|b|big|del|em|font|i|ins|mark|small|span|strong|sub|sup|u|body|html|meta|img|o:p"
_BLOCK = "br|div|h[1-6]|hr|li|ol|p|table|tbody|td|th|tr|ul"
_NOT_OWN_WORDS = "blockquote|code|pre|script|style"
_ATTRIBUTES = r"""(?:\s{1,9}[\w-]{1,40}=(?:"[^"<>]{0,500}"|'[^'<>]{0,500}'|[^\s"'<>]{1,500})){0,12}\s?/?"""
# The tags around hidden text do not match, so that it is not taken for what the user wrote.
_TAG = rf"</?(?![^<>]{{0,500}}(?:hidden|display: ?none))({_INLINE}|{_BLOCK}|{_NOT_OWN_WORDS}){_ATTRIBUTES}>"
_ENTITY = r"&(?:nbsp;?|[a-z]{2,8};|#\d{1,7};|#x[0-9a-f]{1,6};)"

MARKUP = re.compile(f"{_TAG}|{_ENTITY}", re.IGNORECASE)

_BLOCKS, _FOREIGN = frozenset(_BLOCK.split("|")), frozenset(_NOT_OWN_WORDS.split("|"))
# These open with a character and only then look behind, which lets `re` skip to that character.
_OPENING_MARK = r"[*_](?<![\w*].)(?:(?<=\*)\*{0,2}|(?<=_)_?)"
_EMPHASIS = re.compile(rf"({_OPENING_MARK})(?=[^\W_])([^*_\n]{{1,300}}?)(?<!\s)\1(?![\w*])")
_STRAY_BOLD = re.compile(r"\*\*(?:(?<![\w*]..)(?=[^\W\d_])|(?<=[^\s*/]..)(?![\w*(]))")
_INVISIBLE = "\u00ad\u200b\u2060\ufeff"
_ODD_SPACES = re.compile(rf"(?:[^\S\n]|[{_INVISIBLE}]){{2,}}|[^\S\n ]")


def without_markup(text: str) -> str:
    """The words as a reader saw them, with one plain space between them."""
    if "<" in text or "&" in text:
        text = MARKUP.sub(_shown, text)
    if "*" in text or "_" in text:
        text = _STRAY_BOLD.sub("", _EMPHASIS.sub(r"\2", text))
    # No odd space and no invisible character is printable.
    plain = "  " not in text and text.replace("\n", "").isprintable()
    return text if plain else _ODD_SPACES.sub(" ", text)


def _shown(markup: re.Match[str]) -> str:
    if markup[1] is None:
        return html.unescape(markup[0])
    tag = markup[1].lower()
    if tag in _FOREIGN:
        return "`" if tag == "code" else "\n```\n"
    return "\n" if tag in _BLOCKS or tag[1:].isdecimal() else ""
