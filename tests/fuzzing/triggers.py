"""Text made of the words that the code under test looks for.

Random text almost never holds a cue, so it only tests the path on which nothing is found. The words here
are read from the source, and a new cue is therefore tested without being listed again.
"""

import ast
import inspect
import re
from functools import cache
from pathlib import Path

from hypothesis import strategies as st

# The last two spell letters that match ASCII ones when case is ignored, and change length with their case.
CASES = (
    str,
    str.upper,
    str.title,
    str.capitalize,
    lambda text: text.upper().replace("I", "İ").replace("SS", "ẞ").replace("K", "\u212a"),
    lambda text: text.replace("fi", "ﬁ").replace("ss", "ß").replace("s", "ſ").replace("i", "ı"),
)
JOINS = (" ", " ", " ", " ", "", "-", "_", "\n", ", ", ". ", ": ", "=", "\u00a0", "'", '"', "\\", "’")
VALUES = (
    "",
    "Lyon",
    "hunter2",
    "4821",
    "0",
    "31",
    "9999",
    "9" * 30,
    "²",
    "٣٥",
    "2026-02-30",
    "İ",
    "ǅ",
    "\u0301",
)

_REGEX_SYNTAX = re.compile(r"\\[A-Za-z]|\(\?P<\w+>|\{[\d,]+\}")


@cache
def words_of(*members):
    """The words in the string literals of the packages that define these functions or classes."""
    paths = {path for each in members for path in Path(inspect.getfile(each)).parent.glob("*.py")}
    return sorted({word for path in paths for word in _words(path)})


def _words(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            yield from re.findall(r"\w{1,24}", _REGEX_SYNTAX.sub(" ", node.value))


def texts(words, openings):
    """One of `openings`, or nothing, and then trigger words. The first and the last stand at the very ends."""
    piece = st.tuples(st.sampled_from(JOINS), st.sampled_from(words) | st.sampled_from(VALUES + openings))

    def join(opening, pieces, case):
        return case(opening + "".join(map("".join, pieces)))

    return st.builds(
        join, st.sampled_from(("", *openings)), st.lists(piece, max_size=5), st.sampled_from(CASES)
    )


def beginnings_and_ends(text):
    """The text cut at each character, so that each of its cues is once the first thing and once the last."""
    return {part for at in range(len(text) + 1) for part in (text[:at], text[at:])}
