"""Merging, listing and erasing users through the API and its clients."""

import msgspec
import pytest

from afterword import Scope
from afterword.client import ApiError, Forbidden
from afterword_core.records import Erasure, Merge
from afterword_service.operations.recovery import export_erasures, read_erasures
from tests.api.rig import ANA, files_with, serving
from tests.merge.rig import GUEST, guest, id_of, left_under, merge, shown
from tests.support.events import session

FORMER = Scope("acme", GUEST)


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model) as started:
        yield started


async def test_only_a_tenants_unbound_key_merges_and_it_is_audited(api):
    await api.stack.feed(guest("I keep bees."))
    operator = api.client_for(await api.key())
    bound = (await api.keyring.create("test", "acme", None, "", "tutor"))[1]
    token = (await operator.create_token(ANA)).token
    for key in (token, bound, await api.key(user="u1"), await api.key(user=GUEST), await api.key("globex")):
        with pytest.raises(Forbidden):
            await api.client_for(key).merge(ANA, GUEST)
        with pytest.raises(Forbidden):
            await api.client_for(key).publish([merge() | {"type": " Merge "}])
    assert await api.stack.texts(GUEST) == ["Keeps bees"]

    assert (await operator.merge(ANA, GUEST)).applied
    assert [each.text for each in await operator.memories(ANA)] == ["Keeps bees"]
    for user in ("u1", GUEST):
        [entry] = [each for each in (await operator.audit("acme", user)).entries if each.action == "merge"]
        assert (entry.actor, entry.user_id, entry.target) == ((await operator.me()).actor, "u1", GUEST)


async def test_a_merge_that_cannot_hold_is_refused_with_its_reason(api):
    for _ in range(2):
        await api.client.merge(ANA, GUEST)
    assert (await api.client.merge(FORMER, "second")).user_id == "u1"
    for account, former, expected in [
        (ANA, "u1", (422, "same_user")),
        (FORMER, "u1", (409, "merge_cycle")),
        (Scope("acme", "u2"), GUEST, (409, "already_merged")),
    ]:
        with pytest.raises(ApiError) as refused:
            await api.client.merge(account, former)
        assert (refused.value.status, refused.value.reason) == expected
    turn = session("I keep bees.", from_user_id={"a platform's own": "field"})[0]
    sent = await api.client.publish([merge("x", "y"), merge("x", "z"), merge(None), turn])
    assert [(each.index, each.reason) for each in sent.rejected] == [
        (1, "already_merged"),
        (2, "missing_from_user"),
    ]


async def test_a_former_id_can_still_forget_its_memory_and_sees_nothing_of_the_account(api):
    await api.stack.feed(guest("I keep bees.", "I play oboe."))
    bees = await id_of(api.stack, "Keeps bees", GUEST)
    await api.client.merge(ANA, GUEST)
    outcomes = await api.client.forget(FORMER, bees), await api.client.remember(FORMER, "I like jazz.")
    assert [(each.applied, each.memories) for each in outcomes] == [(True, [])] * 2
    assert await api.stack.texts() == ["Plays oboe", "I like jazz."]


async def test_users_are_listed_in_pages_with_their_former_ids(api):
    for user in ("u3", GUEST, "u2", "gone"):
        await api.stack.publish(session("I keep bees.", user_id=user))
    await api.stack.feed(session("I play oboe.", user_id="u4", memory_namespace="tutor"))
    await api.client.merge(ANA, GUEST)
    await api.client.erase(Scope("acme", "gone"))
    first = await api.client.users("acme", limit=3)
    second = await api.client.users("acme", limit=3, cursor=first.next)
    listed = [(each.user_id, each.former_user_ids) for each in first.users + second.users]
    assert (listed, second.next) == ([("u1", [GUEST]), ("u2", []), ("u3", []), ("u4", [])], None)
    assert (await api.client.users("globex")).users == []
    for typed, found in {" U4 ": ["u4"], "u44": ["u4"], "nobody": []}.items():
        answer = await api.http.get("/v1/users", params={"tenant_id": "acme", "like": typed})
        assert [each["user_id"] for each in answer.json()["users"]] == found

    bound = api.client_for((await api.keyring.create("test", "acme", None, "", "tutor"))[1])
    assert [each.user_id for each in (await bound.users("acme")).users] == ["u4"]
    with pytest.raises(Forbidden):
        await api.client_for(await api.key(user="u1")).users("acme")


async def test_erasing_the_account_covers_both_ids_for_good(api, tmp_path):
    stored, late = guest("I keep axolotls."), guest("I keep axolotls too.", id="late", at="2026-01-05")
    await api.stack.feed(stored, session("I play oboe."), guest("I like axolotls.", id="open", closed=False))
    await api.client.merge(ANA, GUEST)
    await api.stack.feed(late)
    receipt = await api.client.erase(ANA)
    assert (receipt.complete, receipt.memories, receipt.former_user_ids) == (True, 3, [GUEST])
    assert await files_with("axolotl", tmp_path) == []

    await api.stack.feed(stored, late, guest(id="open"))
    await api.replay_from_the_start()
    assert await shown(api.stack) == await left_under(api.stack, GUEST) == []

    exported, file = [], tmp_path / "receipt.json"
    await export_erasures(api.runtime, exported.append, follow=False)
    file.write_bytes(msgspec.json.encode(receipt))
    erased = {each.user_id for each in exported if isinstance(each, Erasure | Merge)}
    assert erased == {each.user_id for each in read_erasures([file])} == {"u1", GUEST}
    assert b"axolotl" not in msgspec.json.encode(exported)


async def test_erasing_a_former_id_takes_only_its_words_out_of_the_account(api, tmp_path):
    await api.stack.feed(
        session("I live in Paris.", "I keep bees.", at="2026-01-05"),
        guest("I moved to Timbuktu.", "I keep bees.", at="2026-03-02"),
    )
    await api.client.merge(ANA, GUEST)
    await api.stack.feed(guest("I love Timbuktu.", id="late"))
    receipt = await api.client.erase(FORMER)
    assert (receipt.complete, receipt.memories) == (True, 3)
    assert await files_with("Timbuktu", tmp_path) == []
    await api.replay_from_the_start()
    assert await shown(api.stack) == [("Keeps bees", "current"), ("Lives in Paris", "current")]
