"""A forget that names a memory before it is stored, as after a store was lost or a user merged."""

import asyncio

from afterword.records import Scope
from tests.simulation import loop
from tests.simulation.services import Cluster, SimModel
from tests.simulation.test_takeover import started
from tests.support.events import event, session


def test_it_waits_for_the_arbiters_answer_about_that_memory(monkeypatch):
    judge = SimModel.judge

    async def slowly(*arguments):
        await asyncio.sleep(10)
        return await judge(*arguments)

    async def play(forgotten):
        group = await started(cluster := Cluster())
        for each in (*session("home=Paris"), *session("home=Porto", id="s2")):
            group.publish(each)
            await asyncio.sleep(2)
        for id in forgotten:
            group.publish(event("forget", memory_id=id))
        await asyncio.sleep(30)
        with group.closed():
            await group.kill_all()
        return {each.text: each.id for each in await cluster.store.entries(Scope("acme", "u1")) if each.text}

    monkeypatch.setattr(SimModel, "judge", slowly)
    ids = loop.run(play([]))
    assert list(loop.run(play([ids["home=Porto"]]))) == ["home=Paris"]
