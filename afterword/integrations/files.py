"""The commands of Claude's memory tool, on a scope's memories. It needs no SDK, and touches no disk."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from afterword.client import ApiError, Client, Conflict, Invalid, NotFound
from afterword.errors import Rejected
from afterword.integrations.lines import read_lines
from afterword.integrations.tree import PAGES, ROOT, SERVED, Edit, agent_tree, checked, edit_between, path_of
from afterword.integrations.wording import STATEMENT, is_complete, verdict
from afterword.records import Scope
from afterword.views.markdown import escape
from afterword.wire import Outcome

MAX_CHANGES = 50
MAX_VIEW_CHARACTERS = 40_000

_GUIDE = (
    "These files hold lasting facts about the user, not task notes. Each line is one memory."
    f" Add a line to remember, change it to correct, and remove it to forget. {STATEMENT}"
    " A new line is filed by its kind, wherever it is written, and headings are not kept."
    f" {PAGES}/index.md lists read-only pages on people, places and topics, with their history."
)

_Text = Annotated[str, Meta(max_length=100_000)]


class _Command(Struct, tag_field="command"):
    path: str


class _View(_Command, tag="view"):
    view_range: tuple[int, int] | None = None


class _Create(_Command, tag="create"):
    file_text: _Text


class _Replace(_Command, tag="str_replace"):
    old_str: _Text
    new_str: _Text = ""


class _Insert(_Command, tag="insert"):
    insert_line: int
    insert_text: _Text


class _Delete(_Command, tag="delete"):
    pass


class MemoryFiles:
    def __init__(self, client: Client, scope: Scope) -> None:
        self._client, self._scope = client, scope
        self._shown: set[str | None] = set()
        """The ids that the model has seen. Deleting a file must not forget what arrived after it looked."""

    def run(self, tool_input: object) -> str:
        """The tool's result. The message of an `AfterwordError` is the result too, marked as an error."""
        command = _parsed(tool_input)
        path = checked(command.path)
        read_only = path == ROOT or f"{path}/".startswith(f"{PAGES}/")
        pages = self._client.pages(self._scope) if read_only else []
        files = agent_tree(self._client.memories(self._scope), pages)
        if isinstance(command, _View):
            return self._view(path, files, command.view_range)
        file = files.get(path)
        if read_only:
            raise Rejected("read_only", f"{path} cannot be changed; edit a memory's line in its own file")
        if isinstance(command, _Create):
            if file and read_lines(file):
                raise Rejected("exists", f"{path} already exists; use insert or str_replace")
            return self._apply(edit_between("", command.file_text))
        if file is None:
            raise _missing(path)
        if isinstance(command, _Replace):
            return self._apply(edit_between(file, _replaced(file, command)))
        if isinstance(command, _Insert):
            return self._apply(edit_between(file, _inserted(file, command)))
        edit = edit_between(file, "")
        if not self._shown.issuperset(edit.forget):
            raise Rejected("unseen", f"{path} holds memories that you have not seen; view it first")
        return self._apply(edit)

    def _view(self, path: str, files: dict[str, str], wanted: tuple[int, int] | None) -> str:
        if path not in files:
            return _listing(path, files)
        lines = files[path].removesuffix("\n").split("\n")
        first, last = wanted or (1, -1)
        last = len(lines) if last == -1 else min(last, len(lines))
        if not 1 <= first <= last:
            raise Rejected("bad_range", f"view_range must be within [1, {len(lines)}]")
        shown, room = [f"Here's the content of {path} with line numbers:"], MAX_VIEW_CHARACTERS
        for number, line in enumerate(lines[first - 1 : last], first):
            if room <= 0:
                shown.append(f"Cut short. Use view_range [{number}, {last}] for the rest.")
                break
            room -= len(line)
            shown.append(f"{number:6}\t{line}")
            self._shown.update(each.id for each in read_lines(line))
        return "\n".join(shown)

    def _apply(self, edit: Edit) -> str:
        """Forgets go last, and only if all else took effect, so a failed rewrite loses nothing."""
        _check_size(edit)
        client, scope, report = self._client, self._scope, _Report()
        for id, text in edit.correct.items():
            report.attempt(f"Correct {id}", partial(client.correct, scope, id, text, origin="agent"))
        for text in edit.remember:
            report.attempt(
                f'Remember "{escape(text[:80])}"', partial(client.remember, scope, text, origin="agent")
            )
        # A line that was only reworded has joined the memory that it replaces.
        unwanted = [id for id in edit.forget if id not in report.written]
        if report.complete:
            for id in unwanted:
                report.attempt(f"Forget {id}", partial(client.forget, scope, id))
        elif unwanted:
            report.lines.append("Nothing was forgotten, since the rest of the edit is not in effect.")
        if report.failed or (unwanted and not report.complete):
            raise Rejected("incomplete", "\n".join(report.lines))
        return "\n".join(report.lines)


class _Report:
    """What came of each change of an edit."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.written: set[str] = set()
        self.complete, self.failed = True, False

    def attempt(self, what: str, change: Callable[[], Outcome]) -> None:
        try:
            outcome = change()
        except ApiError as error:
            self.lines.append(f"{what}: Failed: {error}.")
            self.complete, self.failed = False, True
            if isinstance(error, Invalid | Conflict | NotFound):
                return
            raise Rejected(error.reason, "\n".join([*self.lines, "The edit stopped there."])) from error
        paths = sorted({path_of(each.kind) for each in outcome.memories if each.status in SERVED})
        self.lines.append(f"{what}: {verdict(outcome)}" + "".join(f" Filed in {path}." for path in paths))
        self.written.update(each.id for each in outcome.memories)
        self.complete &= is_complete(outcome)


def _parsed(tool_input: Any) -> _Command:
    if isinstance(tool_input, dict) and tool_input.get("command") == "rename":
        raise Rejected("unsupported", "files cannot be renamed: a memory is filed by its kind")
    try:
        msgspec.json.encode(tool_input)
        command: _Command = msgspec.convert(tool_input, _View | _Create | _Replace | _Insert | _Delete)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Rejected("bad_command", f"not a command of the memory tool: {error}") from None
    return command


def _check_size(edit: Edit) -> None:
    changes = sum(map(len, edit))
    if not changes:
        raise Rejected("no_change", "this changes no memory; headings and comments are not kept")
    if changes > MAX_CHANGES:
        raise Rejected(
            "too_large", f"one edit may change at most {MAX_CHANGES} memories; nothing was changed"
        )


def _listing(folder: str, files: dict[str, str]) -> str:
    """A folder below this one is named and not opened, since it may hold a page for every entity."""
    sizes: dict[str, int] = {}
    for path, file in files.items():
        if path.startswith(f"{folder}/"):
            name, slash, _ = path.removeprefix(f"{folder}/").partition("/")
            sizes[name + slash] = sizes.get(name + slash, 0) + len(file.encode())
    if not sizes:
        raise _missing(folder)
    rows = [f"{size}B\t{folder}/{name}" for name, size in sizes.items()]
    return "\n".join([f"Here're the files and directories in {folder}:", *rows, "", _GUIDE])


def _replaced(text: str, command: _Replace) -> str:
    if (count := text.count(command.old_str)) != 1:
        raise Rejected(
            "no_match", f"no replacement was performed: old_str must appear once, not {count} times"
        )
    return text.replace(command.old_str, command.new_str)


def _inserted(text: str, command: _Insert) -> str:
    lines = text.removesuffix("\n").split("\n")
    if not 0 <= command.insert_line <= len(lines):
        raise Rejected("bad_range", f"insert_line must be within [0, {len(lines)}]")
    lines.insert(command.insert_line, command.insert_text)
    return "\n".join(lines)


def _missing(path: str) -> Rejected:
    return Rejected("unknown_path", f"{path} does not exist; view {ROOT} for the files that do")
