"""Folds the code and logs that a user pasted.

It goes by the shape of each line and not by fences, since people paste without them, fence prose, and
type between two pastes. A line that could be prose is always kept.
"""

import re
from itertools import groupby

_FEWEST_LINES = 8
_HEAD_LINES, _TAIL_LINES = 2, 1

_BLOB = re.compile(r"(?<![!-~])([!-~]{60})[!-~]{200,}([!-~]{40})")
_LOG_START = re.compile(
    r"(?:.{0,30}?[\d\[|][ T:]{0,2})?\d\d:\d\d:\d\d|\W{0,3}(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\b"
)
_FENCE_OR_BULLET = re.compile(r"\s*(?:```|(?:[-*•]|\d{1,2}[.)])\s)")
_CODE_WORD = re.compile(r"[{}\[\]=<_\\|]|\w\(|\);|\":")
_NAME_OR_SIGN = re.compile(r"[A-Za-z][.:/][A-Za-z]|^\W+$")
_OTHER_SCRIPT = re.compile(r"[^\W\x00-\u024f]{2}")
_PLAIN_WORDS = re.compile(r"(?:^|\s)(?:[^\W\d_][^\s\d_=(){}\[\]<>]*\s){4}")


def folded(text: str) -> str:
    """Each long run of code or log lines gives way to its first and last lines, which say what it is."""
    if len(text) < 300:
        return text
    text = _BLOB.sub(r"\1…\2", text)
    if text.count("\n") < _FEWEST_LINES - 1:
        return text
    shown = []
    for pasted, group in groupby(text.split("\n"), _is_pasted):
        lines = list(group)
        filled = [line for line in lines if line.strip()]
        if pasted and len(filled) >= _FEWEST_LINES:
            hidden = len(filled) - _HEAD_LINES - _TAIL_LINES
            lines = [*filled[:_HEAD_LINES], f"[{hidden} pasted lines]", *filled[-_TAIL_LINES:]]
        shown += lines
    return "\n".join(shown)


def _is_pasted(line: str) -> bool:
    """A blank line counts as pasted, so that it does not end a run."""
    line = line[:300]
    words = line.split()
    if not words or _LOG_START.match(line):
        return True
    if _FENCE_OR_BULLET.match(line) or _OTHER_SCRIPT.search(line):
        return False
    code_words = sum(bool(_CODE_WORD.search(word)) for word in words)
    if line.startswith(("  ", "\t")):
        return bool(code_words or len(words) < 3 or _NAME_OR_SIGN.search(words[1]))
    if len(words) == 1:
        return bool(code_words or _NAME_OR_SIGN.search(line))
    return 4 * code_words >= len(words) and not _PLAIN_WORDS.search(line)
