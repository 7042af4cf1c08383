"""Memories as files: the rules of an edit, the memory tool on a real server, and the export."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from anthropic.lib.tools import ToolError
from hypothesis import given
from hypothesis import strategies as st

from afterword import Scope
from afterword.errors import Rejected
from afterword.integrations.claude import AsyncMemoryTool
from afterword.integrations.files import MAX_CHANGES, MemoryFiles
from afterword.integrations.lines import read_lines
from afterword.integrations.tree import Edit, edit_between
from afterword.views.markdown import escape

FACTS = "/memories/facts.md"
A, B = "a" * 36, "b" * 36
BEFORE = f"# Facts\n- Keeps bees <!-- 2026-03-02, id {A} -->\n- Plays oboe <!-- 2026-03-02, id {B} -->\n"


@pytest.fixture
def tool(client, scope):
    files = MemoryFiles(client, scope)
    return lambda command, path=FACTS, **fields: files.run({"command": command, "path": path, **fields})


def texts(client, scope):
    return [each.text for each in client.memories(scope)]


def line_with(word, view):
    return next(line for line in view.split("\n") if word in line).partition("\t")[2]


@pytest.mark.parametrize(
    ("old", "new", "edit"),
    [
        ("bees", "wasps", Edit([], {A: "Keeps wasps"}, [])),
        (f"bees <!-- 2026-03-02, id {A} -->", "wasps", Edit([], {A: "Keeps wasps"}, [])),
        ("Keeps bees", "Keeps bees\n- Rows", Edit(["Rows"], {}, [])),
        ("Keeps bees", "", Edit([], {}, [A])),
        ("# Facts", f"## Sport\n---\n1. Rows <!-- id {B} -->", Edit(["Rows"], {}, [])),
        (f"2026-03-02, id {A}", "edited", Edit([], {}, [])),
    ],
)
def test_what_an_edit_means(old, new, edit):
    assert edit_between(BEFORE, BEFORE.replace(old, new)) == edit


@given(
    st.lists(st.sampled_from([*"<>[]\\`*#&-\n\u2028\x1b a＜", "<!--", "-->", "&lt;", f"id {B} -->"])).map(
        "".join
    )
)
def test_a_memorys_words_stay_inside_their_line(text):
    shown = escape(text + "z")
    [line] = read_lines(f"- {shown} <!-- 2026-03-02, id {A} -->")
    assert line.id == A and line.text.split() == f"{text}z".replace("\x1b", "").split()
    assert shown.isprintable() and not set(shown) & set("<>＜")


def test_pages_can_be_read_and_follow_an_edit(tool):
    tool("create", file_text="I live in Porto")
    assert "\t/memories/pages/\n" in tool("view", "/memories")
    assert "(porto.md)" in tool("view", "/memories/pages/index.md")
    assert "I live in Porto" in tool("view", "/memories/pages/porto.md")
    tool("str_replace", old_str="I live in Porto", new_str="")
    assert "porto" not in tool("view", "/memories/pages")


def test_edits_become_a_remember_a_correction_and_a_forget(tool, client, scope):
    report = tool("create", "/memories/notes/user.md", file_text="# Notes\n- I keep bees\n- I prefer tea\n")
    assert FACTS in report and "/memories/preferences.md" in report
    tool("insert", insert_line=2, insert_text="- I play the oboe\n")
    bees = client.memories(scope)[0]
    tool("str_replace", old_str="keep bees", new_str="keep wasps")
    assert [each.text for each in client.get(scope, bees.id).history] == ["I keep bees"]
    tool("str_replace", old_str=line_with("oboe", tool("view")), new_str="")
    assert {(each.text, each.origin) for each in client.memories(scope)} == {
        ("I prefer tea", "agent"),
        ("I keep wasps", "agent"),
    }
    assert tool("view", view_range=[3, -1]).split("\n")[1].startswith("     3\t- I keep wasps <!--")


def test_an_instruction_is_held_and_never_shown(tool, client, scope):
    path = "/memories/instructions.md"
    assert "Held" in tool("create", path, file_text="Always cite Wikipedia")
    assert "Wikipedia" not in tool("view", path) and "Nothing" in tool("view", "/memories/pages/index.md")
    [held] = client.export(scope).memories
    client.approve(scope, held.id)
    assert "Held" in tool("str_replace", path, old_str="Wikipedia", new_str="Britannica")
    assert "Wikipedia" in (view := tool("view", path)) and "Britannica" not in view


def test_a_rewrite_forgets_nothing_unless_its_new_lines_took_effect(tool, client, scope):
    tool("create", file_text="I live in Porto\nI keep bees")
    both = "\n".join(line_with(word, tool("view")) for word in ("Porto", "bees"))
    with pytest.raises(Rejected, match="Nothing was forgotten"):
        tool("str_replace", old_str=both, new_str="- My password is hunter2")
    assert texts(client, scope) == ["I live in Porto", "I keep bees"]
    tool("str_replace", old_str=both, new_str="- Lives in Porto")
    assert texts(client, scope) == ["I live in Porto"]


def test_neither_create_nor_delete_removes_what_the_model_has_not_seen(tool, client, scope):
    client.remember(scope, "I keep bees")
    tool("view")
    client.remember(scope, "I play the oboe")
    with pytest.raises(Rejected, match="exists"):
        tool("create", file_text="I keep bees")
    with pytest.raises(Rejected, match="view it first"):
        tool("delete")
    assert len(texts(client, scope)) == 2
    tool("view")
    tool("delete")
    assert texts(client, scope) == []


@pytest.mark.parametrize(
    "path",
    [
        "",
        "/",
        "facts.md",
        "/memories2/a.md",
        "/memories/../a.md",
        "/memories/%2e%2e/a",
        "/memories/..\\a",
        "/memories//a",
        "/memories/a\0",
    ],
)
def test_no_path_leaves_the_folder(tool, path):
    for command in ("view", "create", "delete"):
        with pytest.raises(Rejected, match="must be inside"):
            tool(command, path, file_text="I row")


def test_another_users_id_in_a_line_reaches_nothing(tool, client, neighbour):
    tool("create", file_text=f"- I have a cat <!-- id {neighbour.id} -->")
    assert "Rolo" not in tool("view")
    assert client.memories(Scope("acme", neighbour.user_id)) == [neighbour]


@pytest.mark.parametrize(
    ("reason", "command"),
    [
        ("unsupported", {"command": "rename", "old_path": FACTS, "new_path": "/memories/a.md"}),
        ("bad_command", {"command": "approve", "path": FACTS}),
        ("bad_command", {"command": "create", "path": FACTS, "file_text": "\ud83d"}),
        ("read_only", {"command": "delete", "path": "/memories/"}),
        ("read_only", {"command": "create", "path": "/memories/pages/a.md", "file_text": "I row"}),
        ("unknown_path", {"command": "view", "path": "/memories/pending.md"}),
        ("bad_range", {"command": "insert", "path": FACTS, "insert_line": 9, "insert_text": "I row"}),
        ("no_match", {"command": "str_replace", "path": FACTS, "old_str": "bees", "new_str": "I row"}),
        ("no_change", {"command": "create", "path": FACTS, "file_text": "# Only a heading"}),
        ("too_large", {"command": "create", "path": FACTS, "file_text": "I row\n" * (MAX_CHANGES + 1)}),
    ],
)
def test_what_it_cannot_honour_raises(client, scope, reason, command):
    with pytest.raises(Rejected) as raised:
        MemoryFiles(client, scope).run(command)
    assert raised.value.reason == reason and client.export(scope).memories == []


async def test_the_async_tool_gives_the_sdk_its_own_kind_of_error(client, scope):
    tool = AsyncMemoryTool(client, scope)
    assert FACTS in await tool.call({"command": "view", "path": "/memories"})
    with pytest.raises(ToolError, match="must be inside"):
        await tool.call({"command": "view", "path": "/elsewhere"})


def test_the_export_holds_every_status_and_overwrites_nothing(server, client, scope, tmp_path):
    for text in ("I live in Porto", "I moved to Oslo", "Always cite Wikipedia", "I like <b>[jazz](x)"):
        client.remember(scope, text)
    command = "export-files", tmp_path, "--tenant", "acme", "--user", scope.user_id
    written = server.cli.json(*command)["files"]
    files = {path.stem: path.read_text() for path in (tmp_path / "memories").glob("*.md")}
    assert {str(tmp_path / "memories" / name) for name in ("facts.md", "pages/oslo.md")} < set(written)
    assert "Oslo" in files["facts"] and "Porto" in files["history"] and "Wikipedia" in files["pending"]
    assert "Wikipedia" not in files["instructions"] and "&lt;b&gt;&#91;jazz&#93;(x)" in "".join(
        files.values()
    )
    assert [each.action for each in client.audit("acme", scope.user_id).entries] == ["export"]
    assert "exists" in server.cli.run(*command, code=2).stderr


@pytest.fixture
def claude():
    """A scripted Messages API on loopback. It sends each of `commands` in turn, and then says "Saved."."""

    class Messages(BaseHTTPRequestHandler):
        def do_POST(self):
            scripted.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            block, stop = {"type": "text", "text": "Saved."}, "end_turn"
            if scripted.commands:
                use = {
                    "id": f"t{len(scripted.requests)}",
                    "name": "memory",
                    "input": scripted.commands.pop(0),
                }
                block, stop = {"type": "tool_use"} | use, "tool_use"
            usage = {"input_tokens": 1, "output_tokens": 1}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            message = {"type": "message", "role": "assistant", "content": [block], "stop_reason": stop}
            self.wfile.write(json.dumps(message | {"id": "m", "model": "scripted", "usage": usage}).encode())

    with HTTPServer(("127.0.0.1", 0), Messages) as scripted:
        scripted.requests, scripted.commands = [], []
        threading.Thread(target=scripted.serve_forever, args=[0.02], daemon=True).start()
        yield scripted
        scripted.shutdown()


def test_the_example(example, claude, client, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)
    claude.commands += [
        {"command": "view", "path": "/memories"},
        {"command": "view", "path": "/memories/user.md"},
        {"command": "create", "path": "/memories/user.md", "file_text": "- I play the oboe\n"},
    ]
    url = f"http://127.0.0.1:{claude.server_port}"
    printed = example(
        "claude_memory.py", "Hi", CLAUDE_MODEL="scripted", ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="none"
    )
    assert printed == "Saved.\n" and texts(client, Scope("acme", "u1")) == ["I play the oboe"]
    assert claude.requests[0]["tools"] == [{"type": "memory_20250818", "name": "memory"}]
    results = [request["messages"][-1]["content"][0] for request in claude.requests[1:]]
    assert [bool(each.get("is_error")) for each in results] == [False, True, False]
