"""Topics whose partition count or settings would lose data stop a start, on a real broker."""

import httpx
import pytest
from aiokafka.admin import NewPartitions, NewTopic

from afterword.errors import Misconfigured
from afterword.records import Scope
from afterword_core.records import Command
from afterword_service.api.app import create_app
from afterword_service.app.runtime import Runtime
from afterword_service.operations.doctor import examine
from afterword_service.operations.interfaces import kafka_needs
from afterword_service.settings import Settings
from afterword_streams.log.commands import send_commands
from afterword_streams.log.generations import Build, Generations
from afterword_streams.log.topics import Generation, PartitionsChanged, Topics, create_topics
from tests.support.events import session
from tests.support.stack import scripted
from tests.support.waiting import until

MEND = "afterword backup FILE"


@pytest.fixture
def runtime(tmp_path, kafka, model):
    return lambda **changes: Runtime(Settings(data_dir=tmp_path, **(kafka | scripted(model) | changes)))


async def grow(log, names, count):
    async def grown():
        sizes = await log._describe(names)
        return all(sizes[name] == count for name in names)

    await log._admin.create_partitions({name: NewPartitions(count) for name in names})
    await until(grown)


async def broken_topics(runtime):
    async with runtime:
        return str([f.detail for f in await examine(runtime) if (f.part, f.verdict) == ("topics", "broken")])


async def unrecorded_deployment(runtime, partitions):
    """As the first release left it: topics and records, and nothing in `control`."""
    log = await runtime.connection()
    await create_topics(log, runtime.topics, partitions)
    commands = [Command(f"c{n}", Scope("acme", f"u{n}"), "remember", 1, 1, content="Hi") for n in range(9)]
    await send_commands(log, Generations(log, runtime.topics), commands)
    return log


async def test_added_partitions_are_reported_to_a_caller_who_sends_only_turns(runtime, monkeypatch):
    monkeypatch.setattr("afterword_service.app.runtime.LOOK_SECONDS", 0)
    async with runtime(partitions=1) as running:
        transport = httpx.ASGITransport(await create_app(running))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            assert (await http.post("/v1/events", json=session("I keep bees."))).status_code == 202
            await grow(await running.log(), [running.topics.commands], 3)
            assert MEND in (await http.post("/v1/events", json=session("I keep bees."))).json()["detail"]


@pytest.mark.parametrize("grown", [slice(None), slice(1), slice(1, 2)], ids=["all", "commands", "memories"])
async def test_added_partitions_stop_a_start_the_doctor_and_a_running_sender(runtime, grown):
    async with runtime(partitions=1) as running:
        await grow(await running.log(), running.topics.by_scope[grown], 3)
        with pytest.raises(PartitionsChanged, match="has 3 partitions, and generation 1 has 1"):
            await running.partitions()
    async with runtime(partitions=3) as starting:
        with pytest.raises(PartitionsChanged, match=MEND):
            await starting.log()
    assert MEND in await broken_topics(runtime(partitions=3))


async def test_an_unrecorded_count_is_adopted_and_later_generations_inherit_it(runtime):
    async with runtime(partitions=5) as started:
        await unrecorded_deployment(started, 2)
        generations = await started.generations()
        await generations.write(Build(Generation(2), parent=1))
        assert [each.partitions for each in generations.builds.values()] == [2, 2]
        assert await started.partitions() == 2


@pytest.mark.parametrize(("before", "after"), [(1, 3), (2, 4)])
async def test_topics_that_grew_before_the_count_was_recorded_are_not_adopted(runtime, before, after):
    async with runtime(partitions=after) as started:
        await grow(await unrecorded_deployment(started, before), started.topics.by_scope, after)
        with pytest.raises(PartitionsChanged, match="holds records placed under fewer"):
            await started.log()
    assert MEND in await broken_topics(runtime())


async def test_a_lost_topic_is_made_again_with_the_recorded_count(runtime):
    async with runtime(partitions=2) as first:
        log = await first.log()
        await log.delete([first.topics.commands], [])

        async def gone():
            return first.topics.commands not in await log._describe([first.topics.commands])

        await until(gone)
    async with runtime(partitions=6) as second:
        assert await (await second.log()).partitions(second.topics.commands) == 2


async def test_topics_made_beforehand_are_refused_with_all_the_settings_that_they_need(runtime, kafka):
    topics, stamped = Topics(kafka["topic_prefix"]), {"message.timestamp.type": "LogAppendTime"}
    compact, timed = "cleanup.policy=compact", "cleanup.policy=delete,message.timestamp.type=LogAppendTime"
    unsafe = {
        topics.memories: ({}, compact),
        topics.control: ({}, compact),
        topics.erasures: ({"cleanup.policy": "compact,delete"}, compact),
        f"{topics.prefix}.keys": ({}, compact),
        topics.log: ({}, timed),
        topics.windows: ({"cleanup.policy": "compact"} | stamped, timed),
    }
    safe = {
        topics.turns: {},
        topics.commands: stamped,
        f"{topics.prefix}.upkeep": {"cleanup.policy": "compact"},
    }
    async with runtime() as starting:
        log = await starting.connection()
        made = safe | {name: configs for name, (configs, _) in unsafe.items()}
        await log._admin.create_topics([NewTopic(name, 2, 1, topic_configs=made[name]) for name in made])

        async def there():
            return made.keys() <= (await log._describe(made)).keys()

        await until(there)
        with pytest.raises(Misconfigured) as refusal:
            await starting.log()
    said = await broken_topics(runtime())
    for name, (_, needed) in unsafe.items():
        assert f"{name} needs {needed}" in str(refusal.value)
        assert f"{name} has " in said
    assert [name for name in safe if name in str(refusal.value)] == []


def test_turns_is_among_the_needed_topics_even_if_it_is_bound_to_a_tenant():
    assert kafka_needs(Settings(inputs={"afterword.turns": {"tenant": "acme"}})) == kafka_needs(Settings())
