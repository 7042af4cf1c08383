"""`afterword doctor`, retrying bad input, and following `memories`, on a real broker."""

import asyncio
import json

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from jsonschema import validate

from afterword_service.app.runtime import Runtime
from afterword_service.operations.doctor import examine
from afterword_service.operations.interfaces import json_schema
from afterword_service.operations.replay import Replayer
from afterword_service.settings import Settings
from afterword_streams import dead_letters
from afterword_streams.intake.stage import Intake
from afterword_streams.log.generations import Selection
from afterword_streams.log.protocol import Outgoing
from examples.follow_memories import mirror
from tests.support.events import event, session, turn
from tests.support.model_server import error_reply
from tests.support.stack import running, scripted
from tests.support.waiting import free_port


async def findings(settings):
    async with Runtime(settings) as runtime:
        return [(each.part, each.verdict, each.detail) for each in await examine(runtime)]


async def test_the_doctor_passes_a_sound_system_and_names_each_fault(tmp_path, kafka, model):
    async with running(tmp_path, **kafka, **scripted(model)) as stack:
        await stack.feed(session("I keep bees."))
        settings, log = stack.runtime.settings, await stack.runtime.log()
        sound = await findings(settings)
        assert [each[:2] for each in sound] == [
            (p, "ok") for p in ("log", "topics", "store", "embedder", "model")
        ]
        config = ConfigResource(
            ConfigResourceType.TOPIC, (await stack.topics()).memories, {"cleanup.policy": "delete"}
        )
        await log._admin.alter_configs([config])
    model.script = lambda _: error_reply(401)
    broken = str(
        [
            each
            for each in await findings(settings.model_copy(update={"embedding_model": "x"}))
            if each[1] == "broken"
        ]
    )
    for advice in ("cleanup.policy=delete; set it to compact", "replay --from memories", "OPENAI_API_KEY"):
        assert advice in broken


async def test_the_doctor_goes_on_past_a_service_that_is_down(tmp_path, model):
    down = {"kafka_bootstrap": f"127.0.0.1:{free_port()}", "qdrant_url": f"http://127.0.0.1:{free_port()}"}
    found = await findings(Settings(data_dir=tmp_path, **down, **scripted(model)))
    assert [each[:2] for each in found] == [
        ("log", "broken"),
        ("store", "broken"),
        ("embedder", "ok"),
        ("model", "ok"),
    ]


async def test_bad_input_is_retried_from_its_topic_under_mended_settings(tmp_path, kafka, model):
    topic = f"{kafka['topic_prefix']}-chat"
    async with running(tmp_path, **kafka, **scripted(model), inputs={topic: {"tenant": "globex"}}) as stack:
        context = await stack.pipeline.context(await stack.topics())
        await context.log.append(topic, [Outgoing(0, b"", json.dumps(turn("I keep bees.")).encode())])
        await stack.feed()
        for intake, left in ((stack.runtime.settings.intake, 1), (Intake, 0)):
            assert await dead_letters.retry(context, await dead_letters.open_letters(context), intake) == []
            assert len(await dead_letters.open_letters(context)) == left
        await stack.feed(event("close", session_id="s1"))
        assert await stack.texts() == ["Keeps bees"]


async def test_another_system_follows_the_memories_across_a_promotion(tmp_path, kafka, model):
    async with running(tmp_path, **kafka, **scripted(model)) as stack:
        await stack.feed(session("I keep bees.", "I play oboe."))
        copy = {}
        following = asyncio.create_task(mirror(copy, kafka["kafka_bootstrap"], kafka["topic_prefix"]))
        await stack.until(lambda: len(copy) == 2)
        replayer = Replayer(stack.runtime)
        await replayer.build(await replayer.plan("memories", Selection(), False))
        await replayer.promote(2)
        await stack.feed(
            event("forget", memory_id=(await stack.memories())[0].id), session("I speak Basque.", id="s2")
        )
        await stack.until(
            lambda: sorted(each["text"] for each in copy.values()) == ["Plays oboe", "Speaks Basque"]
        )
        following.cancel()
        await asyncio.wait([following])
        for record in await stack.records("memories"):
            validate(record, json_schema("memory"))
        for record in await stack.records("turns"):
            validate(record, json_schema("event"))
