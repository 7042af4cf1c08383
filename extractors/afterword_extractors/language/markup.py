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
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,2})(?=[^\W_])([^*_\n]{1,300}?)(?<!\s)\1(?![\w*])")
_STRAY_BOLD = re.compile(r"(?<![\w*])\*\*(?=[^\W\d_])|(?<=[^\s*/])\*\*(?![\w*(])")
_INVISIBLE = "\u00ad\u200b\u2060\ufeff"
_ODD_SPACES = re.compile(rf"(?:[^\S\n]|[{_INVISIBLE}]){{2,}}|[^\S\n ]")
_MAY_HOLD_MARKUP = re.compile(r"[<&*_]|  |[^\n -~]").search


def without_markup(text: str) -> str:
    """The words as a reader saw them, with one plain space between them."""
    if not _MAY_HOLD_MARKUP(text):
        return text
    text = _STRAY_BOLD.sub("", _EMPHASIS.sub(r"\2", MARKUP.sub(_shown, text)))
    return _ODD_SPACES.sub(" ", text)


def _shown(markup: re.Match[str]) -> str:
    if markup[1] is None:
        return html.unescape(markup[0])
    tag = markup[1].lower()
    if tag in _FOREIGN:
        return "`" if tag == "code" else "\n```\n"
    return "\n" if tag in _BLOCKS or tag[1:].isdecimal() else ""
