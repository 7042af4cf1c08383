"""What every backend does, run on each of them."""

import asyncio

import pytest
from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Scope
from afterword_sinks.qdrant.filters import SERVED, visible
from tests.sinks.support import EVERY_STATUS, NOW, entry, note_applied, search, texts, tombstone

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.filterwarnings("ignore:.*[Ll]ocal")]


def one_of_each(scope):
    return [
        entry("tea current", scope, valid_from_us=200, kind="preference"),
        entry("tea disputed", scope, status="disputed", valid_from_us=300, expires_us=NOW + 1),
        entry(
            "tea superseded", scope, status="superseded", valid_from_us=100, valid_to_us=200, expires_us=900
        ),
        entry("tea pending", scope, status="pending"),
        entry("tea lapsed", scope, valid_from_us=400, expires_us=NOW),
        entry("tea lapsed while pending", scope, status="pending", expires_us=5),
        tombstone(entry("tea removed", scope), expires_us=5),
    ]


async def listed(store, scope, statuses=EVERY_STATUS, **options):
    entries, _ = await store.page(scope, now_us=NOW, statuses=statuses, **options)
    return texts(entries)


async def test_an_entry_comes_back_as_written(store, ana):
    full = entry(
        'Wohnt in Köln 🏠 "北京"\n',
        ana,
        kind="episode",
        origin="user",
        attribute="home",
        value="Köln",
        importance=0.7,
        valid_from_us=-5,
        valid_to_us=NOW,
        expires_us=2**57 + 1,
        superseded_by="another",
        keys=("a", "b"),
    )
    await store.write([full])
    assert await store.get(ana, [full.id]) == await store.entries(ana) == [full]


async def test_unknown_and_malformed_ids_are_left_out(store, ana):
    kept = entry("Has a dog", ana)
    await store.write([kept])
    await note_applied(store, 0, 1)
    assert await store.get(ana, [kept.id, entry("other", ana).id, "0", "", "nonsense"]) == [kept]
    assert await store.get(ana, []) == await store.get(ana, ["0"]) == []


async def test_find_gives_entries_and_tombstones_with_any_key(store, ana):
    dog, cat = entry("dog", ana, keys=("a", "b")), entry("cat", ana, keys=("c",))
    gone = tombstone(entry("fish", ana, keys=("b",)))
    await store.write([dog, cat, gone])
    assert set(await store.find(ana, {"b", "z"})) == {dog, gone}
    assert await store.find(ana, []) == []
    await store.write([replace(dog, version=2, keys=("d",))])
    assert await store.find(ana, ["a"]) == []


async def test_only_a_higher_version_is_written(store, ana):
    await store.write([entry(f"v{version}", ana, name="x", version=version) for version in (1, 3, 2)])
    await store.write([entry("same", ana, name="x", version=3), entry("new", ana, version=0)])
    assert texts(await store.entries(ana)) == ["new", "v3"]


async def test_racing_writers_leave_the_highest_version(store, ana):
    def batch(version):
        return [entry(f"{name}{version}", ana, name=name, version=version + ord(name)) for name in "xy"]

    await asyncio.gather(*(store.write(batch(version)) for version in (5, 9, 2, 7)))
    assert texts(await store.entries(ana)) == ["x9", "y9"]


async def test_a_write_that_waited_on_the_embedder_cannot_undo_a_removal(store, embedder, ana, monkeypatch):
    dog, embed = entry("Has a dog", ana), embedder.embed

    async def remove_meanwhile(batch):
        await store.write([tombstone(dog)])
        return await embed(batch)

    monkeypatch.setattr(embedder, "embed", remove_meanwhile)
    await store.write([dog, entry("Has a cat", ana)])
    assert texts(await store.entries(ana)) == ["", "Has a cat"]


async def test_a_tombstone_is_never_served_and_yields_only_to_a_later_version(store, ana):
    dog = entry("Has a dog", ana)
    for each in (dog, tombstone(dog), dog):
        await store.write([each])
    assert await store.entries(ana) == [tombstone(dog)]
    assert await search(store, "dog", ana) == await listed(store, ana) == []
    assert await store.similar(ana, [dog], 5) == [[]]
    await store.write([replace(dog, version=3)])
    assert await search(store, "dog", ana) == ["Has a dog"]


async def test_a_rewrite_embeds_only_changed_text(store, embedder, ana):
    await store.write([entry("Has a dog", ana), entry("Has a cat", ana)])
    embedder.seen.clear()
    await store.write(
        [
            entry("Has a dog", ana, version=2, quote="my beagle"),
            entry("Has a lion", ana, name="Has a cat", version=2),
        ]
    )
    await store.write([entry("stale", ana, name="Has a dog")])
    assert embedder.seen == ["Has a lion"]
    [[nearest]] = await store.similar(ana, [entry("dog", ana)], 1)
    assert nearest.cosine == pytest.approx(1, abs=0.002)
    assert await search(store, "beagle", ana) == ["Has a dog"]


async def test_similar_gives_a_lone_draft_what_it_gives_among_others(store, ana):
    stored = [entry(f"red {each}", ana) for each in ("bike", "car", "bike shed", "door and a window")]
    among = [entry(f"red bike {'bell ' * count}", ana) for count in range(1, 9)]
    await store.write(stored)
    drafts = [entry("red bike", ana, name="new"), entry("door", ana)]
    together, alone = (
        (await store.similar(ana, drafts, 3, among))[0],
        (await store.similar(ana, drafts[:1], 3, among))[0],
    )
    assert together == alone
    assert alone[0].entry == stored[0] and {each.entry for each in alone[1:]} == {stored[2], among[0]}


async def test_similar_weighs_stored_and_unwritten_entries_together(store, ana):
    hidden = entry("red car", ana)
    await store.write([hidden, entry("red bike shed", ana), entry("red", ana, status="pending")])
    among = [replace(hidden, status="superseded"), entry("red van", ana, status="disputed")]
    red, shed = await store.similar(ana, [entry("red", ana), entry("bike shed", ana)], 2, among)
    assert [(each.entry.text, round(each.cosine, 2)) for each in red] == [
        ("red van", 0.71),
        ("red bike shed", 0.58),
    ]
    assert shed[0].entry.text == "red bike shed"


@pytest.mark.parametrize("statuses", [*([status] for status in EVERY_STATUS), EVERY_STATUS, []])
async def test_a_page_agrees_with_status_at(store, ana, statuses):
    entries = one_of_each(ana)
    await store.write(entries)
    wanted = [each for each in entries if each.status != "removed" and each.status_at(NOW) in statuses]
    assert await listed(store, ana, statuses) == texts(wanted)


async def test_search_serves_only_what_holds_now(store, ana):
    await store.write(one_of_each(ana))
    assert sorted(await search(store, "tea", ana)) == ["tea current", "tea disputed"]
    assert await search(store, "tea", ana, kinds=["preference"]) == ["tea current"]
    assert await listed(store, ana, kinds=["preference", "episode"]) == ["tea current"]
    assert await search(store, "tea", ana, kinds=[]) == []


async def test_as_of_gives_what_was_valid_then(store, ana):
    await store.write(one_of_each(ana))
    for as_of_us, wanted in [
        (99, []),
        (100, ["tea superseded"]),
        (200, ["tea current"]),
        (400, ["tea current", "tea disputed", "tea lapsed"]),
        (NOW + 1, ["tea current"]),
    ]:
        assert sorted(await search(store, "tea", ana, as_of_us=as_of_us)) == wanted
        assert await listed(store, ana, as_of_us=as_of_us) == wanted
        assert await listed(store, ana, ["current", "disputed"], as_of_us=as_of_us) == wanted


@pytest.mark.parametrize("as_of_us", [None, 99, 100, 200, 400, NOW + 1])
@pytest.mark.parametrize("kinds", [None, ["fact"], ["episode", "instruction"]])
async def test_a_working_set_applies_a_filter_as_the_store_does(store, ana, as_of_us, kinds):
    await store.write([*one_of_each(ana), entry("Lives in Oslo", ana, attribute="home", kind="episode")])
    known = await store.working_set(ana)
    for statuses in (SERVED, ["expired"], ["superseded", "pending"]):
        stored, _ = await store.page(ana, now_us=NOW, statuses=statuses, kinds=kinds, as_of_us=as_of_us)
        assert await known.first(known.meeting(*visible(statuses, NOW, kinds, as_of_us))) == stored


async def test_pages_cover_the_scope_once(store, ana):
    entries = [entry(f"fact {number}", ana) for number in range(6)]
    await store.write(entries)
    first, cursor = await store.page(ana, now_us=NOW, statuses=["current"], limit=3)
    second, end = await store.page(ana, now_us=NOW, statuses=["current"], limit=3, cursor=cursor)
    assert (first + second, end) == (sorted(entries, key=lambda each: each.id), None)
    with pytest.raises(Rejected):
        await store.page(ana, now_us=NOW, statuses=["current"], cursor="nonsense")


async def test_a_query_that_nothing_answers_gives_nothing(store, ana):
    await store.write([entry("Has a dog", ana)])
    for query in ("submarine", "the", " ", "\ud800"):
        assert await search(store, query, ana) == []


async def test_words_are_found_in_scripts_without_spaces(store, ana):
    facts = {
        "北京": "我住在北京",
        "猫": "我喜欢猫",
        "コーヒー": "毎朝コーヒーを飲む",
        "서울": "서울에 살아요",
        "แมว": "ฉันชอบแมว",
    }
    await store.write([entry(text, ana) for text in facts.values()])
    for query, text in facts.items():
        assert (await search(store, query, ana))[0] == text


async def test_equal_scores_go_by_id(store, ana):
    twins = [entry("Has a dog", ana, name=name) for name in "abcde"]
    await store.write(twins)
    found = await store.search(ana, "dog", now_us=NOW, limit=3)
    assert [each.id for each, _ in found] == sorted(each.id for each in twins)[:3]


async def test_no_read_crosses_a_scope(store, ana):
    tenant = ana.tenant_id
    owner = Scope(f"{tenant}:b", "c")
    dog = entry("My dog is Rolo", owner, keys=("k",))
    await store.write([dog])
    for other in (
        Scope(tenant, "b:c"),
        Scope(f"{tenant}:b", "C"),
        Scope(tenant, "c"),
        Scope("c", f"{tenant}:b"),
    ):
        assert await store.get(other, [dog.id]) == await store.find(other, ["k"]) == []
        assert await store.entries(other) == await listed(store, other) == []
        assert await search(store, "dog", other) == await search(store, "dog", other, as_of_us=NOW) == []
        assert not (await store.working_set(other)).meeting().any()
        assert await store.similar(other, [dog], 5, among=[dog]) == [[]]
    assert await store.entries(owner) == [dog]


async def test_no_write_crosses_a_scope(store, ana):
    ben = Scope(ana.tenant_id, "ben")
    dog, cat = entry("Has a dog", ana), entry("Has a cat", ben)
    await store.write([dog, cat])
    await store.write([replace(dog, scope=ben, version=9), replace(cat, version=2)])
    assert await store.entries(ana) == [dog]
    assert await store.entries(ben) == [replace(cat, version=2)]


async def test_other_scopes_cannot_move_a_score(store, ana):
    await store.write([entry(text, ana) for text in ("Has a dog", "Has a cat", "Plays chess")])
    before = await store.search(ana, "dog or cat", now_us=NOW, limit=5)
    await store.write([entry(f"dog {number}", Scope(ana.tenant_id, "ben")) for number in range(20)])
    await store.write(
        [entry(f"cat {number}", Scope(f"{ana.tenant_id}2", ana.user_id)) for number in range(30)]
    )
    assert await store.search(ana, "dog or cat", now_us=NOW, limit=5) == before != []


async def test_scopes_are_named_by_tenant_and_by_expiry(store, ana):
    ben, cai = Scope(ana.tenant_id, 'b"en'), Scope(ana.tenant_id, "蔡")
    lapsed = entry("a", cai, expires_us=10)
    await store.write([entry("a", ana), entry("a", ben, expires_us=10), lapsed])
    await store.write([tombstone(lapsed, expires_us=10)])
    await note_applied(store, 1, 1)
    assert await store.scopes(ana.tenant_id) == [ana, ben, cai]
    assert {ana, ben, cai} <= set(await store.scopes())
    assert await store.scopes(ana.tenant_id, expired_before_us=11) == [ben]
    assert await store.scopes(ana.tenant_id, expired_before_us=10) == await store.scopes("") == []


async def test_each_partition_has_its_own_mark(store):
    assert await store.marked(7) == 0
    await note_applied(store, 7, 12)
    assert (await store.marked(7), await store.marked(8)) == (12, 0)
