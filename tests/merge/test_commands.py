"""Merging from the command line, from a file, and from a platform's own events."""

import json

import pytest

from afterword_service.settings.inputs import InputTopic
from afterword_streams.intake.formats.items import to_item
from afterword_streams.intake.stage import _HarmlessRecord
from tests.compat import story
from tests.compat.released import install_data_folder


@pytest.mark.slow
def test_memories_stored_by_the_release_move_with_their_history_and_forgets(cli):
    def described(memories):
        return sorted((each["text"], each["status"], each["valid_to"] or "") for each in memories)

    before = install_data_folder(cli, story.FIRST)["reads"]["memories"][0]
    assert cli.json("merge", "--tenant", "acme", "--user", "ana", "--from-user", "u1")["applied"]
    (cli.folder / "late.csv").write_text(
        "tenant,user,type,from user id,session,role,content,timestamp\n"
        "acme,ana@example.com,merge,ana,,,,\n"
        "acme,ana@example.com,,,s,user,I love jazz.,2025-05-01\n"
        "acme,ana@example.com,,,s,user,I am allergic to peanuts.,2025-05-01\n"
    )
    cli.run("ingest", "late.csv")
    after = cli.memories("--all", user="ana@example.com")
    was_open = {"text": "I speak Portuguese.", "status": "current", "valid_to": None}
    assert described(after) == described([*before, was_open])
    assert [len(each["sources"]) for each in after if "peanuts" in each["text"]] == [2]
    refused = cli.run("merge", "--tenant", "acme", "--user", "bo", "--from-user", "u1", code=1)
    assert refused.stderr == "afterword: `from_user_id` was merged into another account\n"
    assert cli.json("users", "--tenant", "acme") == [
        {"user_id": "ana@example.com", "former_user_ids": ["ana", "u1"]}
    ]


def test_a_topics_own_login_event_can_be_mapped_to_a_merge():
    fields = {"type": "event", "user_id": "account.id", "from_user_id": "anonymousId"}
    topic = InputTopic(tenant="acme", fields=fields, types={"identify": "merge"})
    login = {"event": "identify", "account": {"id": 42}, "anonymousId": 7}
    [event] = topic.reader.read(_HarmlessRecord(json.dumps(login).encode()))
    merge = to_item(event, 0)
    assert (merge.tenant_id, merge.user_id, merge.from_user_id) == ("acme", "42", "7")
