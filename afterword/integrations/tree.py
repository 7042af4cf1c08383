"""A scope's memories as files under `/memories`, and what an edit of one means. No I/O."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from afterword.errors import Rejected
from afterword.integrations.lines import Line, read_lines, to_line
from afterword.integrations.wording import CAUTION
from afterword.memory import Memory
from afterword.records import Kind
from afterword.views.records import ViewPage

ROOT = "/memories"
PAGES = f"{ROOT}/pages"
SERVED = ("current", "disputed")
MAX_PATH_CHARACTERS = 512

_TITLES: dict[Kind, str] = {
    "fact": "Facts",
    "preference": "Preferences",
    "episode": "Episodes",
    "instruction": "Instructions",
}
_NOT_A_NAME = re.compile(r"\.*|.*[\\%<>].*")
_MATCHES: tuple[Callable[[Line], object], ...] = (lambda line: line, lambda line: line.text)


class Edit(NamedTuple):
    remember: list[str]
    correct: dict[str, str]
    """New text by id."""
    forget: list[str]


def path_of(kind: Kind) -> str:
    return f"{ROOT}/{_TITLES[kind].lower()}.md"


def agent_tree(memories: Sequence[Memory], pages: Sequence[ViewPage]) -> dict[str, str]:
    """Texts by path. Nothing that waits for approval is in them."""
    served = [memory for memory in memories if memory.status in SERVED]
    return {
        path_of(kind): _text(title, [each for each in served if each.kind == kind])
        for kind, title in _TITLES.items()
    } | {checked(f"{PAGES}/{page.name}"): page.markdown for page in pages}


def export_tree(memories: Sequence[Memory], pages: Sequence[ViewPage]) -> dict[str, str]:
    """For a person, so it lists every memory, pending ones too."""
    others = {"History": ("superseded", "expired"), "Pending": ("pending",)}
    return agent_tree(memories, pages) | {
        f"{ROOT}/{title.lower()}.md": _text(title, [each for each in memories if each.status in shown])
        for title, shown in others.items()
    }


def checked(path: str) -> str:
    """The path, without a closing slash. Raises `Rejected` unless it is plainly inside `ROOT`."""
    path = path.removesuffix("/")
    if not (
        len(path) <= MAX_PATH_CHARACTERS
        and path.isprintable()
        and f"{path}/".startswith(f"{ROOT}/")
        and not any(map(_NOT_A_NAME.fullmatch, path.split("/")[1:]))
    ):
        raise Rejected("bad_path", f"a path must be inside {ROOT}, with no '..', '%' or backslash")
    return path


def edit_between(before: str, after: str) -> Edit:
    """Lines with unchanged words are paired first, since an insertion can push an id onto the next line."""
    old, new = read_lines(before), read_lines(after)
    for key in _MATCHES:
        old, new = _unpaired(old, new, key)
    if len(old) == len(new) == 1:
        new = [Line(new[0].text, old[0].id)]
    gone = dict.fromkeys(line.id for line in old if line.id)
    edit = Edit([], {}, [])
    for line in new:
        if line.id and line.id in gone:
            del gone[line.id]
            edit.correct[line.id] = line.text
        else:
            edit.remember.append(line.text)
    return edit._replace(forget=list(gone))


def _unpaired(
    old: list[Line], new: list[Line], key: Callable[[Line], object]
) -> tuple[list[Line], list[Line]]:
    waiting: dict[object, list[Line]] = {}
    for line in old:
        waiting.setdefault(key(line), []).append(line)
    added = [line for line in new if not (waiting.get(key(line)) and waiting[key(line)].pop())]
    return [line for lines in waiting.values() for line in lines], added


def _text(title: str, memories: Sequence[Memory]) -> str:
    return "\n".join([f"# {title}", f"<!-- files.v1. {CAUTION} -->", *map(to_line, memories), ""])
