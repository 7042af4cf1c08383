"""What the release stored opens whole, and a new worker goes on from it."""

import json
import lzma
import tarfile
from pathlib import Path

import pytest

from afterword import Client, Scope
from afterword.client import Unauthorized
from tests.compat import story, topics
from tests.support.events import event, session
from tests.support.waiting import free_port, wait_for

FILES = Path(__file__).parent / "release"
ANA, GONE = Scope("acme", "u1"), Scope("acme", "gone")


def unpack(name, folder):
    with tarfile.open(FILES / name) as archive:
        archive.extractall(folder, filter="data")


def install_data_folder(cli):
    cli.settings = story.SETTINGS
    unpack("embedded.tar.xz", cli.folder)
    return json.loads((FILES / "embedded.json").read_text())


def install_topics(cli, kafka):
    cli.settings, prefix = kafka | story.SETTINGS, kafka["topic_prefix"]
    dumped = lzma.decompress((FILES / "topics.json.xz").read_bytes()).decode()
    topics.load(kafka["kafka_bootstrap"], json.loads(dumped.replace(story.PREFIX, prefix)))
    return json.loads((FILES / "kafka.json").read_text().replace(story.PREFIX, prefix))


def install_store(cli, kafka):
    unpack("kafka.tar.xz", cli.folder)
    manifest = cli.folder / ".afterword" / "store" / "manifest.json"
    manifest.write_text(manifest.read_text().replace(story.PREFIX, kafka["topic_prefix"]))


def as_released(now, before):
    """`now` without the fields that were added since."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {name: as_released(now[name], before[name]) for name in before if name in now}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(as_released, now, before))
    return now


def assert_whole(cli, released):
    assert as_released(story.reads(cli), released["reads"]) == released["reads"]
    status = cli.json("status")
    assert status.keys() >= released["status"].keys()
    assert (status["turns"], status["store_writes"]) == (
        released["status"]["turns"],
        released["status"]["store_writes"],
    )


def serve(cli):
    port = free_port()
    cli.start("serve", "--port", port, port=port, metrics_port=0).ready()
    return f"http://127.0.0.1:{port}"


def assert_goes_on(url, released):
    with Client(url, key="wrong") as stranger, pytest.raises(Unauthorized):
        stranger.export(ANA)
    stored = {memory["value"].lower(): memory["id"] for memory in released["reads"]["memories"][0]}
    resent = [each for each in story.HISTORY if each["tenant_id"] == "acme"]
    news = session("I moved to Madrid.", "I am allergic to peanuts.", id="july", at="2025-07-07")
    with Client(url, key=released["key"]) as client:
        assert client.search(ANA, "Which food am I allergic to?")[0].id == stored["peanuts"]
        client.publish([*resent, event("close", session_id="open"), *news], wait=True)

        def current():
            return {memory.value.lower(): memory for memory in client.memories(ANA)}

        wait_for(lambda: {"madrid", "portuguese"} <= current().keys())
        now = current()
        assert now.keys().isdisjoint({"paris", "berlin", "jazz", "norvik"})
        assert now["talo"].id == stored["talo"]
        assert now["peanuts"].id == stored["peanuts"]
        assert [source.session_id for source in now["peanuts"].sources] == ["jan", "july"]
        past = {memory.id: memory for memory in client.export(ANA).memories}
        assert past[stored["berlin"]].superseded_by == now["madrid"].id
        assert past[stored["paris"]].superseded_by == stored["berlin"]
        assert sum("peanuts" in memory.text for memory in past.values()) == 1
        assert client.export(GONE).memories == []

        [pending] = released["reads"]["review"]
        assert [memory.status for memory in client.approve(ANA, pending["id"]).memories] == ["current"]
        client.forget(ANA, stored["peanuts"])
        assert "peanuts" not in current()


def test_a_released_data_folder_opens_whole_and_goes_on(cli):
    released = install_data_folder(cli)
    assert_whole(cli, released)
    assert_goes_on(serve(cli), released)


@pytest.mark.slow
def test_released_topics_and_their_store_open_whole_and_go_on(cli, kafka):
    released = install_topics(cli, kafka)
    install_store(cli, kafka)
    assert_whole(cli, released)
    cli.start("worker").ready()
    assert_goes_on(serve(cli), released)


@pytest.mark.slow
def test_a_lost_store_is_refilled_from_released_topics(cli, kafka):
    released = install_topics(cli, kafka)
    cli.start("worker").ready()
    for (tenant, user), before in zip(story.SCOPES, released["reads"]["memories"], strict=True):
        ids = {memory["id"] for memory in before}
        wait_for(lambda: ids <= {each["id"] for each in cli.memories("--all", tenant=tenant, user=user)})  # noqa: B023
    assert_goes_on(serve(cli), released)


@pytest.mark.slow
def test_released_topics_move_to_another_partition_count_with_their_open_window(cli, kafka):
    released = install_topics(cli, kafka)
    install_store(cli, kafka)
    assert cli.json("replay", "--from", "memories", "--partitions", "5", "--promote")["promoted"]
    assert [each["partitions"] for each in cli.json("replay", "list") if each["state"] == "live"] == [5]
    assert_whole(cli, released)
    cli.start("worker").ready()
    assert_goes_on(serve(cli), released)
