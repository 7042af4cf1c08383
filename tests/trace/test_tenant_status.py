"""Each tenant's figures are its own, and together they are the whole."""

from collections import Counter
from contextlib import closing, suppress
from random import Random

import pytest

from afterword_streams.backends.embedded.log import SqliteLog
from afterword_streams.log.checkpoints import to_metadata
from afterword_streams.log.protocol import Checkpoint, Deposed, TopicSpec
from afterword_streams.runtime.lease import Lease
from afterword_streams.runtime.tally import MIN_PARTS, Tally, TenantCounts
from tests.support.events import event, session
from tests.support.stack import running, scripted
from tests.trace.rig import oversight, replay_and_promote

TURNS = "turns", "open_turns", "waiting", "extracted", "skipped"
SUMS = *TURNS, "open_windows", "windows", "model_calls", "claims", "store_writes"


def figures(status):
    return Counter({name: getattr(status, name) for name in SUMS} | status.model_tokens | status.operations)


@pytest.mark.parametrize("host", ["embedded", pytest.param("kafka", marks=pytest.mark.slow)])
async def test_the_tenants_figures_add_up_to_the_whole_across_a_restart(request, tmp_path, model, host):
    settings = scripted(model) | (
        request.getfixturevalue("kafka") | {"partitions": 1} if host == "kafka" else {}
    )
    tenants = [Random(n).randbytes(80).hex() for n in range(16)]
    async with running(tmp_path, **settings) as stack:
        await stack.feed(session("I like tea.", id="open", closed=False))
        await stack.feed(*(session("S: Be brief.", "I keep bees.", tenant_id=each) for each in tenants))
        assert await stack.records("tenant_counts")
    async with running(tmp_path, **settings) as stack:
        await stack.feed(
            session("I play oboe.", "A: Nice.", user_id="u2"), session("I play oboe.", user_id="u2")
        )
        looking = oversight(stack)
        whole, own = await looking.status(), await looking.status("acme")
        others = [await looking.status(each) for each in tenants[: 16 if host == "embedded" else 1]]
        assert figures(own) + sum(map(figures, others * (16 // len(others))), Counter()) == +figures(whole)
        assert (own.turns, own.open_turns, own.extracted, own.skipped_by_reason) == (3, 1, 2, {"repeat": 1})
        assert (others[0].turns, others[0].skipped_by_reason, others[0].store_writes) == (1, {"role": 1}, 1)
        assert not +figures(await looking.status("nobody"))
        await stack.feed(event("close", session_id="open"))
        own = await looking.status("acme")
        assert (own.open_turns, own.open_windows, own.open_window_bytes, own.extracted) == (0, 0, 0, 3)


async def test_a_tenants_costs_go_on_after_a_promotion(stack):
    await stack.feed(session("I keep bees."), session("I play oboe.", tenant_id="shop"))
    before = await oversight(stack).status("acme")
    await replay_and_promote(stack, "turns")
    assert figures(await oversight(stack).status("acme")) == figures(before) and before.model_calls == 1


async def test_a_tenants_status_names_no_other_tenant(tmp_path, model):
    async with running(tmp_path, **scripted(model), tenants={"shop": {"paused": True}}) as stack:
        await stack.publish(session("I keep bees.", tenant_id="shop"))
        await stack.until_status(lambda status: status.waiting_tenants)
        paused, other = await oversight(stack).status("shop"), await oversight(stack).status("acme")
    assert (paused.waiting, list(paused.waiting_tenants)) == (1, ["shop"])
    assert (other.waiting, other.waiting_tenants, other.waiting_on) == (0, {}, {})


async def test_a_tenants_status_gives_no_cause_of_anothers_wait(tmp_path, model):
    waits = {
        "extract": {"The server at clinic.example is down.": ["clinic"], "Over budget.": ["acme"]},
        "consolidate": {"The server at clinic.example is busy.": ["clinic"]},
    }
    async with running(
        tmp_path, ["window"], inputs={"clinic.turns": {"tenant": "clinic"}}, **scripted(model)
    ) as stack:
        log, topics = await stack.runtime.log(), await stack.topics()
        for stage, causes in waits.items():
            await log.commit(
                topics.group(stage), topics.inputs(stage)[-1], 0, Checkpoint(waiting_tenants=causes)
            )
        assert (await oversight(stack).status("acme")).waiting_on == {"extract": "Over budget."}
        broken = Checkpoint(waiting_on="every record of clinic.turns fails")
        await log.commit(topics.group("intake"), topics.turns, 0, broken)
        assert "clinic" not in str(await oversight(stack).status("acme"))
        assert (await oversight(stack).status("clinic")).waiting_on["intake"] == broken.waiting_on


async def test_counts_that_outgrow_a_checkpoint_survive_crashes_and_compaction(tmp_path):
    stored, expected = Checkpoint(), Counter()

    async def commit(_topic, _partition, checkpoint):
        nonlocal stored
        if crashes:
            raise Deposed("crashed")
        assert len(to_metadata(checkpoint)) <= 1024
        stored = checkpoint

    with closing(SqliteLog(tmp_path / "log")) as log:
        await log.ensure([TopicSpec("counts", 1, None)])
        counts = TenantCounts(log, "counts", "group", "input", 0)
        for step in range(3 * MIN_PARTS):
            for crashes in (True, False):
                lease = Lease(0, {"input": stored}, commit, lambda: None)
                lease.tenant_counts = {"input": counts}
                turns = {
                    Random(n).randbytes(100).hex(): 1000 if crashes else step + 1 for n in range(step % 3, 21)
                }
                tally = Tally()
                tally.update({each: Counter(turns=n) for each, n in turns.items()})
                with suppress(Deposed):
                    await lease.commit("input", Checkpoint(step), tally)
                expected.update({} if crashes else turns)
                if step % MIN_PARTS < 2:
                    await log.trim()
                    assert {each: n["turns"] for each, n in (await counts.read(stored)).items()} == expected
        assert 0 < stored.chain.parts <= MIN_PARTS
