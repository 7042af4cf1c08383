"""`afterword edit` and `afterword delete`."""

import pytest

from tests.support.events import session, write_events
from tests.support.stack import scripted

WHOSE = "--tenant", "acme", "--user", "u1"


@pytest.mark.slow
def test_they_return_once_the_old_text_has_left_the_memories_and_the_files(cli, model, tmp_path):
    cli.settings = scripted(model)
    chat = session("I live in Paris.", "I keep axolotls.", "I like zydeco.", at="2026-01-01")
    cli.run("ingest", write_events(tmp_path / "a.jsonl", chat, session("I moved to Timbuktu.", id="s2")))
    for arguments, gone in [
        (["delete", "--session", "s1", "--turn", "t2"], b"axolotl"),
        (["edit", "I like chess.", "--session", "s1", "--turn", "t3"], b"zydeco"),
        (["delete", "--session", "s2", "--all"], b"Timbuktu"),
    ]:
        assert cli.json(*arguments, *WHOSE) == {"applied": True}
        assert gone not in (tmp_path / ".afterword" / "log.sqlite").read_bytes()
    assert cli.texts() == ["Lives in Paris", "Likes chess"]


def test_a_delete_must_say_how_much_it_takes(cli):
    assert "either --turn or --all" in cli.run("delete", *WHOSE, "--session", "s1", code=2).stderr


def test_taking_back_in_the_wrong_folder_is_refused_and_leaves_nothing(cli):
    refused = cli.run("erase", *WHOSE, "--yes", code=2)
    assert "holds no data" in refused.stderr and not (cli.folder / ".afterword").exists()
    assert cli.memories() == []  # This makes the folder, with nothing in it.
    assert "holds no data" in cli.run("delete", *WHOSE, "--session", "s1", "--all", code=2).stderr
