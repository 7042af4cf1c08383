"""What each release stored opens whole, and a new worker goes on from it. All is seen through the API and the CLI."""

import json
from contextlib import asynccontextmanager

import msgspec
import pytest

from afterword import Scope
from afterword.client import Forbidden, ServerUnavailable, Unauthorized
from afterword_service.api.app import create_app
from tests.api.rig import Api
from tests.compat import story
from tests.compat.released import install_data_folder, install_topics, shown, unpack
from tests.support.events import event, session
from tests.support.stack import running

pytestmark = pytest.mark.slow

ANA, BO = Scope("acme", "u1"), Scope("acme", "bo")
each_release = pytest.mark.parametrize("release", story.RELEASES)


class Deployment:
    """Today's code on a release's files, beside what that release showed."""

    def __init__(self, api, released):
        self.api, self.released, self.until = api, released, api.stack.until
        self.client, self.second = api.client_for(released.get("key")), released["release"] == story.SECOND
        self.scopes = [Scope(*each) for each in story.SCOPES[released["release"]]]
        self.before = {each["id"]: each for some in released["reads"]["memories"] for each in some}
        self.ids = {each["value"].lower(): id for id, each in self.before.items()}

    async def memories(self):
        """Of every user, in every status, by id."""
        found = {}
        for scope in self.scopes:
            export = await self.api.client_for(await self.api.key(scope.tenant_id)).export(scope)
            found |= {each.id: json.loads(msgspec.json.encode(each)) for each in export.memories}
        return found

    async def current(self, scope):
        return {memory.value.lower(): memory for memory in await self.client.memories(scope)}

    async def holds(self, scope, *values):
        async def met():
            return set(values) <= (await self.current(scope)).keys()

        await self.until(met)

    async def filled(self):
        async def met():
            try:
                return self.before.keys() <= (await self.memories()).keys()
            except ServerUnavailable:
                return False

        await self.until(met)


@asynccontextmanager
async def opened(cli, released):
    async with running(cli.folder, **cli.settings) as stack:
        yield Deployment(Api(stack, await create_app(stack.runtime)), released)


def as_released(now, before):
    """`now` without the fields that were added since."""
    if isinstance(now, dict) and isinstance(before, dict):
        return {name: as_released(now[name], before[name]) for name in before if name in now}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(as_released, now, before))
    return now


def assert_same_records(cli, released):
    reads = released["reads"]
    assert as_released(cli.json("dead-letters", "list"), reads["dead letters"]) == reads["dead letters"]
    assert as_released(cli.json("keys", "list"), reads["keys"]) == reads["keys"]
    turns = released["status"]["turns"]
    assert as_released(cli.json("status")["turns"], turns) == turns


async def assert_same_memories(site):
    now = await site.memories()
    assert as_released(now, site.before) == site.before
    assert {now[id]["value"].lower() for id in now.keys() - site.before.keys()} <= set(story.UNFINISHED)
    assert (await site.client.search(ANA, "Which food am I allergic to?"))[0].id == site.ids["peanuts"]


async def assert_same_access(site):
    released, client_for = site.released, site.api.client_for
    before = released["reads"]["audit"]
    now = {
        each.id: json.loads(msgspec.json.encode(each)) for each in (await site.client.audit("acme")).entries
    }
    assert [as_released(now.get(each["id"]), each) for each in before] == before
    with pytest.raises(Unauthorized):
        await client_for(released.get("revoked key", "wrong")).export(ANA)
    if site.second:
        bound = client_for(released["bound key"])
        assert [each.value for each in await bound.memories(BO, tags={"channel": "web"})] == ["Quito"]
        with pytest.raises(Forbidden):
            await bound.memories(BO, namespace="default")
        policy = (await client_for(released["operator key"]).tenant("clinic")).policy
        assert (policy.paused, policy.daily_tokens) == (True, 50_000)


async def assert_unfinished_work_finishes(site):
    closes = [event("close", session_id="open", user_id=each) for each in ("u1", "bo")]
    await site.client.publish(closes, wait=True)
    await site.holds(ANA, "portuguese")
    if site.second:
        await site.holds(BO, "finnish", "rowing")
        await site.api.client_for(site.released["operator key"]).resume_tenant("clinic")
        clinic = site.api.client_for(await site.api.key("clinic"))
        assert [each.value for each in await site.until(lambda: clinic.memories(Scope("clinic", "u1")))] == [
            "Graz"
        ]


async def assert_nothing_taken_back_is_held(site):
    held = json.dumps([(each["text"], each["sources"]) for each in (await site.memories()).values()]).lower()
    assert [word for word in story.TAKEN_BACK if word in held] == []
    assert "norvik" not in await site.current(ANA)


async def assert_a_resend_changes_nothing(site):
    before = await site.memories()
    said = [*story.HISTORY, *story.LATER_HISTORY * site.second]
    assert (
        await site.client.publish([each for each in said if each["tenant_id"] == "acme"], wait=True)
    ).applied
    await assert_nothing_taken_back_is_held(site)
    assert await site.memories() == before


async def assert_news_meets_old_memories(site):
    client, ids = site.client, site.ids
    news = session("I moved to Madrid.", "I am allergic to peanuts.", id="july", at="2025-07-07")
    await client.publish(news, wait=True)
    now, past = await site.current(ANA), await site.memories()
    assert now.keys().isdisjoint({"paris", "berlin"})
    assert (now["talo"].id, now["peanuts"].id) == (ids["talo"], ids["peanuts"])
    assert [source.session_id for source in now["peanuts"].sources] == ["jan", "july"]
    assert past[ids["berlin"]]["superseded_by"] == now["madrid"].id
    assert past[ids["paris"]]["superseded_by"] == ids["berlin"]
    [pending] = site.released["reads"]["review"]
    assert [memory.status for memory in (await client.approve(ANA, pending["id"])).memories] == ["current"]
    await client.forget(ANA, ids["peanuts"])
    await client.delete_turn(ANA, "march", "t3", wait=True)
    assert (await site.current(ANA)).keys().isdisjoint({"peanuts", "rex"})
    if site.second:
        await client.publish(
            session("I moved to Riga.", id="july", at="2025-07-07", user_id="guest"), wait=True
        )
        await site.holds(BO, "riga")
        assert (await site.current(BO)).keys().isdisjoint({"porto", "quito"})
        assert (await client.get(BO, ids["porto"])).status == "superseded"


async def assert_whole_and_goes_on(site):
    await site.filled()
    await assert_same_memories(site)
    await assert_same_access(site)
    await assert_unfinished_work_finishes(site)
    await assert_a_resend_changes_nothing(site)
    await assert_news_meets_old_memories(site)


@each_release
async def test_a_data_folder_opens_whole_and_goes_on(cli, release):
    async with opened(cli, install_data_folder(cli, release)) as site:
        await assert_whole_and_goes_on(site)


@each_release
async def test_a_replay_of_a_data_folder_keeps_its_memories_and_brings_nothing_back(cli, release):
    async with opened(cli, install_data_folder(cli, release)) as site:
        await assert_unfinished_work_finishes(site)
        await site.api.replay_from_the_start()
        await assert_nothing_taken_back_is_held(site)
        now = await site.memories()
        assert {id: now.get(id, {}).get("status") for id in site.before} == {
            id: each["status"] for id, each in site.before.items()
        }


@each_release
def test_the_command_line_reads_a_data_folders_counts_keys_and_dead_letters(cli, release):
    assert_same_records(cli, install_data_folder(cli, release))


async def test_a_backup_is_restored_whole_and_goes_on(cli):
    unpack(story.SECOND, "portable", cli.folder)
    cli.settings = story.SETTINGS | {"partitions": 3}
    cli.run("restore", "afterword.backup", "--erasures", "erasures.jsonl")
    async with opened(cli, shown(story.SECOND)) as site:
        await site.filled()
        await assert_same_memories(site)
        await assert_same_access(site)
        await assert_a_resend_changes_nothing(site)
        await assert_news_meets_old_memories(site)


@each_release
async def test_an_export_is_imported_whole(cli, release):
    def told(memories):
        fields = "user_id", "namespace", "text", "status", "valid_from", "valid_to", "tags"
        return sorted(json.dumps([each.get(name) or None for name in fields]) for each in memories.values())

    unpack(release, "portable", cli.folder)
    cli.run("import", "export.jsonl")
    async with opened(cli, shown(release) | {"key": None}) as site:
        now = await site.memories()
        assert told(now) == told(site.before)
        assert {site.ids[each] for each in ("paris", "peanuts", "lima")} <= now.keys()


@pytest.mark.parametrize("step", [1, -1])
async def test_an_export_and_its_erasures_keep_an_edits_new_text_in_either_order(cli, step):
    unpack(story.SECOND, "portable", cli.folder)
    for command in [("erasures", "import", "erasures.jsonl"), ("import", "export.jsonl")][::step]:
        cli.run(*command)
    async with opened(cli, shown(story.SECOND) | {"key": None}) as site:
        now = await site.memories()
        assert sorted(each["text"] for each in now.values()) == sorted(
            each["text"] for each in site.before.values()
        )
        client = site.api.client_for(await site.api.key("acme"))
        await client.publish([story.AMENDMENTS[0] | {"content": "I keep bees."}], wait=True)
        assert "Luna" not in json.dumps(await site.memories())


async def test_exported_erasures_keep_their_turns_out_of_another_deployment(cli):
    unpack(story.SECOND, "portable", cli.folder)
    cli.run("erasures", "import", "erasures.jsonl")
    async with opened(cli, shown(story.SECOND) | {"key": None}) as site:
        said = [each for each in story.HISTORY + story.LATER_HISTORY if each["user_id"] in ("gone", "bo")]
        await site.client.publish([each for each in said if each["session_id"] != "undated"], wait=True)
        assert sorted(each["value"] for each in (await site.memories()).values()) == ["Fjordbank", "Quito"]


@each_release
async def test_kafka_topics_and_their_store_open_whole_and_go_on(cli, kafka, release):
    async with opened(cli, await install_topics(cli, release, kafka)) as site:
        await assert_whole_and_goes_on(site)


@each_release
async def test_a_lost_store_is_refilled_from_kafka_topics(cli, kafka, release):
    async with opened(cli, await install_topics(cli, release, kafka, store=False)) as site:
        await site.filled()
        await assert_same_memories(site)


@each_release
async def test_kafka_topics_move_to_another_partition_count_with_their_unfinished_work(cli, kafka, release):
    released = await install_topics(cli, release, kafka)
    assert_same_records(cli, released)
    assert cli.json("replay", "--from", "memories", "--partitions", "5", "--promote")["promoted"]
    async with opened(cli, released) as site:
        await assert_whole_and_goes_on(site)
