"""Upkeep works within one namespace, and what it writes has the tags of what it was made from."""

from afterword.times import wall_clock
from afterword_service.memories.reading import SERVED, list_all
from tests.api.rig import ANA
from tests.namespaces.rig import texts, within
from tests.support.stack import running
from tests.upkeep.test_background import RACES, SUMMARY, counted, script, sessions, upkeep


async def test_a_summary_is_made_of_one_namespaces_episodes_and_has_their_tags(tmp_path, model):
    model.script = script()
    first, *_ = RACES
    async with running(tmp_path, **upkeep(model)) as stack:
        await stack.feed(
            sessions(first), sessions(*RACES, memory_namespace="coach", memory_tags={"via": "web"})
        )
        await counted(stack, "fold")
        store = (await stack.runtime.reader()).selecting(tags=[("via", "web")])
        assert texts(await list_all(store, within(ANA, "coach"), SERVED, wall_clock())) == [SUMMARY]
        assert await stack.texts() == [RACES[first]]
