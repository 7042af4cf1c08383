"""What was taken back stays out under every id and namespace, and in the words of other turns and memories."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from unittest.mock import AsyncMock

import pytest

from afterword.records import Scope
from afterword.text import digest
from afterword_service.app.housekeeping import housekeeping
from afterword_service.app.runtime import Runtime
from afterword_service.erasure.scrubbing import scrub
from afterword_service.operations.publishing import Files, publish_files
from afterword_service.operations.recovery import back_up, restore
from afterword_service.settings import Settings
from afterword_streams.consolidate.workspace import Workspace
from afterword_streams.ledger import rows
from afterword_streams.ledger.topics import LogLedger
from afterword_streams.log.protocol import Outgoing
from tests.api.rig import ANA, files_with, serving
from tests.merge.rig import GUEST, forget, guest, merge
from tests.pipeline.scripts import answering, fact, sent
from tests.pipeline.test_rereading import resolving
from tests.support.events import SCOPE, delete, edit, event, session, turn, write_events
from tests.support.stack import running, scripted
from tests.trace.rig import replay_and_promote
from tests.trace.test_trace import states, trace

MARKER = "quillfern"
CHAT = f"I keep {MARKER}s.", "A: How nice.", "I play oboe."
CLOSE = event("close", session_id="s1")


async def texts_in(stack, namespace=""):
    entries = await (await stack.runtime.reader()).entries(Scope("acme", "u1", namespace))
    return sorted(each.text for each in entries if each.text)


async def on_topic(stack, *events):
    """As a platform sends them: Afterword's own publisher does not see them first."""
    records = [Outgoing(0, b"", json.dumps(each).encode()) for group in events for each in group]
    await (await stack.runtime.log()).append(stack.runtime.topics.turns, records)
    await stack.feed()


async def take_back(stack, how, user):
    """Returns the memories that the chat then has."""
    if how == "forget":
        await forget(stack, f"Keeps {MARKER}s", user)
    else:
        acts = {"erase": event("erase"), "delete": delete("t1"), "edit": edit("t1", "I keep bees.")}
        await stack.feed(acts[how] | {"user_id": user})
    return {"erase": [], "edit": ["Keeps bees", "Plays oboe"]}.get(how, ["Plays oboe"])


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("how", ["erase", "forget", "delete", "edit"])
async def test_a_guests_history_that_is_sent_again_under_the_account_brings_nothing_back(
    stack, model, how, when
):
    await stack.feed(guest(*CHAT), [merge()] * (when == "after"))
    left = await take_back(stack, how, GUEST if when == "before" else "u1")
    await stack.feed(merge())
    model.requests.clear()
    await on_topic(stack, session(*CHAT, "I like jazz."))
    assert await texts_in(stack) == sorted([*left, "Likes jazz"]) and MARKER not in sent(model)
    assert (await stack.status()).waiting == 0


@pytest.mark.parametrize("how", ["erase", "forget", "delete", "edit"])
async def test_nor_does_a_history_that_is_sent_again_under_a_namespace(stack, model, how):
    await stack.feed(session(*CHAT))
    await take_back(stack, how, "u1")
    model.requests.clear()
    await on_topic(stack, session(*CHAT, "I like jazz.", memory_namespace="work"))
    assert await texts_in(stack, "work") == ["Likes jazz", *["Plays oboe"] * (how != "erase")]
    assert MARKER not in sent(model)


@pytest.mark.parametrize("under", [{"user_id": "u1"}, {"user_id": GUEST, "memory_namespace": "work"}])
async def test_an_edit_of_a_deleted_turn_is_deleted_wherever_it_is_sent(stack, model, under):
    await stack.feed(guest("I keep bees."))
    await stack.feed(delete("t1", user_id=GUEST, memory_namespace="default"), merge())
    await on_topic(stack, [edit("t1", CHAT[0], **under), CLOSE])
    assert await texts_in(stack) == await texts_in(stack, "work") == [] and MARKER not in sent(model)


async def test_what_a_guest_deleted_is_not_the_accounts_own_turn_of_that_id(stack):
    await stack.feed(session("I keep bees."), guest(CHAT[0]))
    await stack.feed(delete("t1", user_id=GUEST))
    await stack.feed(merge())
    assert await stack.texts() == ["Keeps bees"]


async def test_nor_is_what_a_guest_erased(stack):
    await stack.feed(guest(CHAT[0]), event("erase", user_id=GUEST))
    await scrub(stack.runtime, 10)
    await stack.feed(session("I keep bees."))
    await stack.feed(merge())
    await replay_and_promote(stack, "turns")
    assert await stack.texts() == ["Keeps bees"]


@pytest.mark.parametrize("sealing", [[], [CLOSE]], ids=["open", "sealed"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (0, 2, 1, 0, 2)])
async def test_of_several_texts_under_one_id_the_latest_holds(stack, sealing, order):
    for number in order:
        text = ("I keep bees.", "I keep hens.", "I keep goats.")[number]
        await on_topic(stack, [turn(text, turn_id="m1", timestamp=f"2026-12-02T10:00:0{number}Z"), *sealing])
    await stack.feed(CLOSE)
    status = await stack.status()
    assert (await stack.texts(all=True), status.waiting, status.open_turns) == (["Keeps goats"], 0, 0)


async def test_an_undated_older_text_that_is_sent_again_changes_nothing(stack):
    for text in (CHAT[0], "I keep bees.", CHAT[0]):
        await stack.feed(session(text))
    assert await stack.texts(all=True) == ["Keeps bees"]
    await scrub(stack.runtime, 10)
    assert await files_with(MARKER, stack.runtime.data_dir) == []


@pytest.mark.parametrize(
    "again", [edit("t1", CHAT[0] + " Two."), turn(CHAT[0], turn_id="t1")], ids=["edit", "resend"]
)
async def test_a_turn_that_opted_out_stays_out(stack, model, again):
    await stack.feed(turn(CHAT[0], turn_id="t1", memory=False))
    await on_topic(stack, [again, turn("I play oboe.", turn_id="t2"), CLOSE])
    assert await stack.texts(all=True) == ["Plays oboe"] and MARKER not in sent(model)


async def test_opting_out_later_in_a_resent_history_removes_nothing(stack):
    await stack.feed(session("I keep bees."))
    await stack.feed(session("I keep bees.", CHAT[0], memory=False))
    assert await stack.texts(all=True) == ["Keeps bees"]


async def test_the_reply_to_a_turn_that_opted_out_is_not_read(stack, model):
    chat = session(CHAT[0], f"A: So you keep {MARKER}s?", "Yes, since 2019.", "A: I see.", "I play oboe.")
    chat[0]["memory"] = False
    await stack.feed(chat)
    assert await stack.texts() == ["Plays oboe"] and MARKER not in sent(model) and "I see." in sent(model)
    assert states(await trace(stack))[:2] == [("t1", "skipped", "opted_out"), ("t2", "skipped", "opted_out")]
    await scrub(stack.runtime, 10, only_if_due=True)
    assert await files_with(MARKER, stack.runtime.data_dir) == []


async def test_the_client_can_opt_an_edit_out(tmp_path, model):
    async with serving(tmp_path, model) as api:
        await api.stack.feed(session("I keep bees."))
        await api.client.edit_turn(ANA, "s1", "t1", "user", CHAT[0], memory=False, wait=True)
        assert await api.stack.texts(all=True) == [] and MARKER not in sent(model)


PILLS = f"I got {MARKER}.", f"A: I am sorry about your {MARKER}.", "I take pills for it."


@pytest.mark.parametrize("user", ["u1", GUEST])
async def test_a_deleted_turns_words_do_not_stay_through_the_reply_or_a_merge(stack, model, user):
    model.script = resolving
    await stack.feed(session(*PILLS, user_id=user))
    await stack.feed(merge())
    assert await stack.texts() == [f"Takes pills for {MARKER}"]
    await stack.feed(delete("t1"))
    await scrub(stack.runtime, 10)
    assert await stack.texts(all=True) == [] and await files_with(MARKER, stack.runtime.data_dir) == []


@pytest.mark.parametrize("act", [delete("t1"), edit("t1", "Which tea?")], ids=["delete", "edit"])
async def test_a_recap_goes_with_the_turn_that_its_reply_answered(stack, model, act):
    reply, recap = (
        f"I recommend the Langstroth hive for {MARKER}s.",
        f"Recommended the Langstroth hive for {MARKER}s",
    )
    model.script = answering({reply: fact(recap, recap="reply")})
    await stack.feed(session(f"Which hive suits {MARKER}s?", f"A: {reply}", "I play oboe."))
    assert recap in await stack.texts()
    await stack.feed(act)
    await scrub(stack.runtime, 10)
    assert (
        await stack.texts(all=True) == ["Plays oboe"]
        and await files_with(MARKER, stack.runtime.data_dir) == []
    )


async def test_a_memory_whose_window_has_left_the_log_falls_back_to_its_quote(tmp_path, model):
    model.script = resolving
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session(*PILLS))
        await back_up(stack.runtime, tmp_path / "backup")
    async with Runtime(Settings(data_dir=tmp_path / "new" / ".afterword", **scripted(model))) as runtime:
        await restore(runtime, tmp_path / "backup")
    async with running(tmp_path / "new", **scripted(model)) as stack:
        await stack.feed(delete("t1"))
        assert await stack.texts(all=True) == ["I take pills for it."]
        await scrub(stack.runtime, 10)
        assert await files_with(MARKER, stack.runtime.data_dir) == []


@pytest.mark.parametrize("act", ["erase", "delete"])
async def test_reads_hide_what_was_taken_back_while_no_worker_runs(tmp_path, model, act):
    model.script = resolving
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session(*PILLS))
    async with serving(tmp_path, model, stages=["window"], wait_seconds=0.1) as api:
        await (api.client.erase(ANA) if act == "erase" else api.client.delete_turn(ANA, "s1", "t1"))
        assert await api.stack.texts(all=True) == ["I take pills for it."] * (act == "delete")
        assert MARKER not in str(await api.client.search(ANA, "pills"))


@pytest.mark.parametrize("act", [event("erase"), delete()], ids=["erase", "delete"])
async def test_a_command_whose_clock_is_behind_covers_all_that_arrived_before_it_once(stack, act):
    act = act | {"timestamp": (datetime.now(UTC) - timedelta(seconds=2)).isoformat()}
    await stack.feed(session(CHAT[0]))
    await stack.feed(act)
    assert await stack.texts(all=True) == []
    await stack.feed(turn("I keep bees.", turn_id="later"), CLOSE)
    await stack.feed(act)
    assert await stack.texts(all=True) == ["Keeps bees"]


async def test_a_turn_that_is_dated_before_an_erasure_is_counted_and_traced(stack):
    await stack.feed(event("erase"))
    await stack.feed(session(CHAT[0], at=(datetime.now(UTC) - timedelta(hours=8)).isoformat()))
    assert (await stack.status()).skipped_by_reason == {"erased": 1}
    assert states(await trace(stack)) == [("t1", "skipped", "erased")]


async def test_an_erased_history_that_is_sent_again_is_written_to_no_file(stack):
    await stack.feed(session(*CHAT), event("erase"))
    await scrub(stack.runtime, 10)
    await stack.feed(session(*CHAT, "I like jazz."))
    assert await stack.texts() == ["Likes jazz"] and await files_with(MARKER, stack.runtime.data_dir) == []


@pytest.mark.parametrize("erasing", [{}, {"user_id": GUEST}, {"memory_namespace": "default"}])
async def test_no_file_keeps_a_hash_of_an_erased_text_and_its_turn_is_still_known(tmp_path, model, erasing):
    hashed = digest(CHAT[0], size=8)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(guest(*CHAT), merge(), session("I keep hens.", id="other", memory_namespace="work"))
        assert await files_with(hashed, tmp_path)
        await stack.feed(event("erase") | erasing)
        await scrub(stack.runtime, 10)
        assert await files_with(hashed, tmp_path) == []
    shutil.rmtree(tmp_path / ".afterword" / "ledger")
    async with running(tmp_path, **scripted(model)) as stack:
        await on_topic(stack, guest(*CHAT), session(*CHAT, "I like jazz."))
        assert await stack.texts(all=True) == ["Likes jazz"] and await files_with(hashed, tmp_path) == []
        assert bool(await files_with(digest("I keep hens.", size=8), tmp_path)) == bool(erasing)


async def test_on_kafka_an_erasure_overwrites_the_records_that_hold_hashes(tmp_path, model, kafka):
    async with running(tmp_path, **scripted(model), **kafka) as stack, housekeeping(stack.runtime):
        log, topic = await stack.runtime.log(), stack.runtime.topics.turn_hashes

        async def is_gone():
            compacted = {
                record.key: record.value
                for partition in range(await log.partitions(topic))
                async for batch in log.read(topic, partition, await log.span(topic, partition))
                for record in batch.records
            }
            return digest(CHAT[0], size=8) not in str(compacted)

        await stack.feed(session(*CHAT))
        assert not await is_gone()
        await stack.feed(event("erase"))
        await stack.until(is_gone)


@pytest.mark.parametrize("act", [delete("t1"), edit("t1", "Which tea?")], ids=["delete", "edit"])
async def test_the_reply_to_a_withdrawn_text_stays_out_of_another_namespace(stack, model, act):
    chat = f"Which hive suits {MARKER}s?", f"A: A small one suits {MARKER}s.", "I play oboe."
    await stack.feed(session(*chat))
    await stack.feed(act)
    await scrub(stack.runtime, 10)
    model.requests.clear()
    await stack.feed(session(*chat, memory_namespace="work"))
    assert await texts_in(stack, "work") == ["Plays oboe"] and MARKER not in sent(model)
    assert await files_with(MARKER, stack.runtime.data_dir) == []


def test_a_forgotten_text_leaves_the_stores_files(cli):
    cli.run("remember", f"I keep {MARKER}s.", "--tenant", "acme", "--user", "u1")
    [memory] = json.loads(cli.run("list", "--tenant", "acme", "--user", "u1", "--json").stdout)
    files = cli.folder / ".afterword" / "store"
    assert _holding(files)
    cli.run("forget", memory["id"], "--tenant", "acme", "--user", "u1")
    assert not _holding(files)


def _holding(folder):
    return not subprocess.run(["grep", "-rqaF", MARKER, folder], check=False).returncode


def _chatgpt(*texts):
    """Each text is a version of the first message, and the last is shown."""
    nodes = {"root": {"id": "root", "parent": None, "children": [f"m{n}" for n in range(len(texts))]}}
    for n, text in enumerate(texts):
        content = {"content_type": "text", "parts": [text]}
        message = {"id": f"m{n}", "author": {"role": "user"}, "create_time": 1.7e9 + n, "content": content}
        nodes[f"m{n}"] = {"id": f"m{n}", "parent": "root", "children": [], "message": message}
    return SCOPE | {"id": "chat", "mapping": nodes, "current_node": f"m{len(texts) - 1}"}


async def test_a_later_export_takes_back_the_message_that_was_edited_away(stack, tmp_path):
    for export, left in [
        (_chatgpt(CHAT[0]), f"Keeps {MARKER}s"),
        (_chatgpt(CHAT[0], "I keep bees."), "Keeps bees"),
    ]:
        publisher = await stack.runtime.publisher()
        await publish_files(publisher, Files([write_events(tmp_path / "export.jsonl", export)], print))
        await publisher.close_sessions()
        await publisher.flush()
        await stack.feed()
        assert await stack.texts(all=True) == [left]


async def test_an_edit_costs_the_same_records_however_many_ids_its_account_has(stack):
    async def written():
        return sum([len(await stack.records(each)) for each in ("log", "windows", "commands", "amendments")])

    costs = []
    for formers in (1, 20):
        await stack.feed(
            [merge(f"guest {n}") for n in range(formers)], session("I keep bees.", id=f"s{formers}")
        )
        before = await written()
        await stack.feed(edit("t1", "I keep hens.", session_id=f"s{formers}"))
        costs.append(await written() - before)
    assert costs[0] == costs[1]


async def test_a_history_that_is_sent_whole_after_each_turn_is_not_logged_each_time(stack):
    lines = [f"A: Line {n}." for n in range(30)]
    await stack.feed(*(session(*lines[: n + 1], closed=False) for n in range(30)))
    status = await stack.status()
    assert len(await stack.records("log")) <= 3 * 30 and (status.turns, status.skipped) == (30, 435)


async def test_neither_a_start_nor_a_window_reads_anything_for_the_edits_of_others(
    tmp_path, model, monkeypatch
):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session(*CHAT, tenant_id="globex"), delete("t1", tenant_id="globex"))
    monkeypatch.setattr(rows, "decode_ledger", lambda record: pytest.fail("an old edit was read again"))
    monkeypatch.setattr(LogLedger, "refresh_heard", AsyncMock())
    monkeypatch.setattr(Workspace, "everything", lambda _: pytest.fail("all of a user's memories were read"))
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session(*CHAT))
        assert len(await stack.texts()) == 2


async def test_a_damaged_local_table_is_made_again(tmp_path, model):
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session(*CHAT), delete("t1"))
    for table in (tmp_path / ".afterword" / "ledger").glob("*.sqlite"):
        table.write_bytes(b"not a database" * 100)
    async with running(tmp_path, **scripted(model)) as stack:
        await stack.feed(session(*CHAT, memory_namespace="work"))
        assert await texts_in(stack, "work") == ["Plays oboe"]
