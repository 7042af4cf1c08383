"""Change events say which memory of whom changed, once each and with no text."""

import json
import shutil

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.protocol.fetch import FetchRequest

from afterword.client import Forbidden, Invalid
from afterword.errors import Unavailable
from afterword.records import Scope
from afterword_service.operations.replay import Replayer
from tests.api.rig import ANA, serving
from tests.support.events import delete, event, session, write_events
from tests.support.model_server import claim, claims_reply, default_script, simple_claims
from tests.support.stack import running, scripted

GZIP, LZ4 = 1, 3


@pytest.fixture(params=["embedded", "kafka"])
async def anywhere(request, tmp_path, model):
    settings = request.getfixturevalue("kafka") if request.param == "kafka" else {}
    async with serving(tmp_path, model, **settings) as api:
        yield api


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model) as started:
        yield started


class Follower:
    def __init__(self, api, *whose, **options):
        self.api, self.whose, self.options, self.cursor = api, whose or ("acme",), options, None

    async def next(self, count):
        """Kafka shows a commit a moment late, so it waits for so many."""
        found = []

        async def enough():
            page = await self.api.client.changes(*self.whose, cursor=self.cursor, **self.options)
            self.cursor = page.cursor
            found.extend(page.changes)
            return len(found) >= count and not page.more

        await self.api.stack.until(enough)
        return found


def told(changes):
    return sorted((each.change, each.memory_id, each.session_id) for each in changes)


async def ids(stack):
    return {each.text: each.id for each in await stack.memories(all=True)}


async def test_each_change_is_told_once_with_the_session_that_caused_it(anywhere):
    stack, follower = anywhere.stack, Follower(anywhere, "acme", "u1", limit=1)
    await stack.feed(
        session("I live in Paris.", "I keep bees.", at="2026-03-01"), session("I keep bees.", user_id="u2")
    )
    await stack.feed(session("I moved to Oslo.", "I keep bees.", id="s2", at="2026-03-02"))
    id = await ids(stack)
    paris, oslo, bees = id["Lives in Paris"], id["Lives in Oslo"], id["Keeps bees"]
    expected = [("added", paris, "s1"), ("added", bees, "s1"), ("ended", paris, "s2"), ("added", oslo, "s2")]
    assert told(await follower.next(4)) == sorted(expected)

    await anywhere.client.correct(ANA, bees, "I keep wasps.")
    assert ("changed", bees, None) in told(await follower.next(2))
    await stack.feed(delete() | {"session_id": "s2"})
    assert told(await follower.next(2)) == [("changed", paris, "s2"), ("removed", oslo, "s2")]
    await anywhere.client.forget(ANA, paris)
    assert told(await follower.next(1)) == [("removed", paris, None)]

    written = json.dumps(await stack.records("changes")).lower()
    assert "change.v1" in written and not any(word in written for word in ("paris", "oslo", "bees", "wasps"))


async def test_a_replay_and_a_rollback_tell_only_what_differs(api, model):
    stack, follower = api.stack, Follower(api)
    await stack.feed(session("I live in Paris.", "I keep bees.", "My cat sleeps all day."))
    assert len(await follower.next(2)) == 2

    def finds_more(request):
        if request.purpose != "extract":
            return default_script(request)
        return claims_reply(
            *simple_claims(request.turns), claim(request.turns[-1], "Has a cat that sleeps all day")
        )

    model.script = finds_more
    await api.replay_from_the_start()
    model.script, cat = default_script, (await ids(stack))["Has a cat that sleeps all day"]
    await stack.wait(Replayer(stack.runtime).promote(2))
    assert [(each.change, each.memory_id, each.trigger) for each in await follower.next(1)] == [
        ("added", cat, "replay")
    ]

    await stack.feed(session("I keep goats.", id="s2"))
    assert told(await follower.next(1)) == [("added", (await ids(stack))["Keeps goats"], "s2")]
    await stack.wait(Replayer(stack.runtime).promote(1, force=True))
    assert ("removed", cat, None) in (changes := told(await follower.next(1))) and len(changes) <= 2


async def test_a_failed_write_and_a_lost_store_neither_lose_nor_repeat_a_change(tmp_path, model, monkeypatch):
    async with running(tmp_path, **scripted(model)) as stack:
        kind = type(await stack.pipeline.store(1))
        write, failures = kind.write, [Unavailable("cut off between the log and the store")]

        async def failing_once(self, entries):
            if entries and failures:
                raise failures.pop()
            await write(self, entries)

        monkeypatch.setattr(kind, "write", failing_once)
        await stack.feed(session("I keep bees."))
        assert not failures and len(await stack.records("changes")) == 1
    shutil.rmtree(tmp_path / ".afterword" / "store")
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep goats.", id="s2"))
        assert len(await stack.texts()) == 2
        assert [each["session_id"] for each in await stack.records("changes")] == ["s1", "s2"]


async def test_a_removal_is_told_though_the_store_was_lost_before_it_was_applied(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."), session("I keep goats.", user_id="u2"))
        await stack.feed(event("erase", user_id="u2"))
    shutil.rmtree(tmp_path / ".afterword" / "store")
    async with running(tmp_path, ["intake"], **scripted(model)) as stack:
        await stack.publish(event("erase"))
        await stack.until(lambda: _has(stack, "erasures", 2))
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed()
        assert [
            each["user_id"] for each in await stack.records("changes") if each["change"] == "removed"
        ] == ["u2", "u1"]


async def _has(stack, topic, count):
    return len(await stack.records(topic)) == count


async def test_an_erasure_leaves_only_the_removals(anywhere):
    stack = anywhere.stack
    await stack.feed(session("I keep bees.", id="monday"), session("I keep goats.", user_id="u2"))
    [bees] = await stack.memories()
    receipt = await anywhere.client.erase(ANA)
    left = await Follower(anywhere).next(2)
    assert sorted((each.user_id, each.change) for each in left) == [("u1", "removed"), ("u2", "added")]
    assert ("removed", bees.id, None) in told(left)
    if stack.runtime.embedded:
        assert "monday" not in json.dumps(await stack.records("changes"))
    else:
        assert next(each for each in receipt.remains if each.place.endswith(".changes")).until


async def test_a_caller_follows_only_what_it_reaches(api):
    await api.stack.feed(
        session("I keep bees."),
        session("I keep goats.", id="s2", memory_namespace="work"),
        session("I keep hens.", user_id="u2"),
        session("I keep pigs.", tenant_id="acme2"),
    )
    backend = api.client_for(await api.key())
    user = api.client_for((await backend.create_token(ANA)).token)
    bound = api.client_for((await backend.create_token(Scope("acme", "u1", "work"))).token)

    async def seen(client, *whose):
        return sorted(
            (each.user_id, each.namespace) for each in (await client.changes("acme", *whose)).changes
        )

    assert await seen(backend) == [("u1", ""), ("u1", "work"), ("u2", "")]
    assert await seen(user, "u1") == [("u1", ""), ("u1", "work")]
    assert await seen(bound, "u1") == [("u1", "work")]
    for beyond in (user.changes("acme"), user.changes("acme", "u2"), backend.changes("acme2")):
        with pytest.raises(Forbidden):
            await beyond
    assert (await backend.changes("acme", cursor="latest")).changes == []
    for cursor in ("?", "é", "gQDNJxA="):  # The last is beyond the topic's end.
        with pytest.raises(Invalid, match="cursor"):
            await backend.changes("acme", cursor=cursor)


async def test_a_groups_changes_name_who_spoke_and_reach_only_its_members(api):
    await api.stack.feed(
        session("I keep bees.", id="monday", memory_group="hive", closed=False),
        event("close", session_id="monday", memory_group="hive"),
        session("I keep hens.", id="tuesday", memory_group="hive", user_id="u2", closed=False),
        event("close", session_id="tuesday", memory_group="hive"),
    )
    backend = api.client_for(await api.key())
    member = api.client_for((await backend.create_token(Scope("acme", "u2"), group="hive")).token)
    outsider = api.client_for((await backend.create_token(ANA)).token)

    async def seen():
        page = await member.changes("acme", group="hive")
        return sorted((each.group, each.user_id, each.change) for each in page.changes)

    assert await seen() == [("hive", "u1", "added"), ("hive", "u2", "added")]
    assert (await outsider.changes("acme", "u1")).changes == []
    with pytest.raises(Forbidden):
        await outsider.changes("acme", group="hive")
    await backend.erase(ANA)
    assert await seen() == [("hive", "u1", "removed"), ("hive", "u2", "added")]
    assert "monday" not in json.dumps(await api.stack.records("changes"))


async def test_what_others_read_on_kafka_needs_no_codec_but_gzip(tmp_path, model, kafka):
    async with running(tmp_path, **scripted(model), **kafka) as stack:
        await stack.feed(session("I keep bees.", "I keep goats.", "I keep hens."))
        topics = await stack.topics()
    async with AIOKafkaConsumer(bootstrap_servers=kafka["kafka_bootstrap"]) as consumer:
        client, codecs = consumer._client, {}
        for topic in (topics.changes, topics.memories, topics.log):
            request = FetchRequest(100, 1, 2**20, 0, [(topic, [(n, 0, 2**20) for n in range(2)])])
            [(_, partitions)] = (await client.send(client.get_random_node(), request)).topics
            [stored] = [each[-1] for each in partitions if each[-1]]
            codecs[topic] = stored[22] & 7  # The low bits of the first batch's attributes.
    assert codecs == {topics.changes: GZIP, topics.memories: GZIP, topics.log: LZ4}


def test_the_command_line_goes_on_from_a_cursor(cli, model):
    cli.settings = scripted(model)
    cli.run("ingest", write_events(cli.folder / "a.jsonl", session("I keep bees.")))
    first = cli.json("changes", "--tenant", "acme")
    assert [(each["change"], each["session_id"]) for each in first["changes"]] == [("added", "s1")]
    assert cli.json("changes", "--tenant", "acme", "--cursor", first["cursor"])["changes"] == []
