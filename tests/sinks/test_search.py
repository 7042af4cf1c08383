"""What a search finds and leaves out, with the default embedder and with the same one on another scale."""

from datetime import UTC, date, datetime

import numpy as np
import pytest
import pytest_asyncio

from afterword.records import Claim, Evidence, Scope
from afterword.times import to_us
from afterword_core.entries import Assertion
from afterword_sinks.embedders.embedders import LocalEmbedder
from afterword_sinks.qdrant.catalog import embedded_catalog
from afterword_sinks.search.calibration import is_multilingual
from afterword_sinks.search.periods import days_asked
from afterword_sinks.search.ranking import Weights
from afterword_sinks.search.samples import SCRIPTS, samples
from tests.sinks.support import ANA, entry, search

pytestmark = pytest.mark.asyncio(loop_scope="module")

MODEL = LocalEmbedder()
FRIDAY = to_us(datetime(2026, 4, 17, 12, tzinfo=UTC))
LANGUAGES = {
    "zh": ["用户对花生过敏。", "用户喜欢喝绿茶。", "用户住在杭州。", "用户有一个女儿。"],
    "ko": ["사용자는 개를 키운다.", "사용자는 커피를 좋아한다.", "사용자는 부산에 산다."],
    "ru": [
        "У пользователя аллергия на орехи.",
        "Пользователь живёт в Казани.",
        "Пользователь любит шахматы.",
    ],
    "hi": ["उपयोगकर्ता शाकाहारी है।", "उपयोगकर्ता पुणे में रहता है।", "उपयोगकर्ता को क्रिकेट पसंद है।"],
}


class Crowded:
    """Keeps the order of the model's cosines, but puts them between 0.75 and 1, as the E5 family does."""

    name = "crowded"

    async def embed(self, texts):
        return [[*(0.5 * np.array(vector)).tolist(), 0.75**0.5] for vector in await MODEL.embed(texts)]


def episode(text, said, happened_on=None):
    said_us = to_us(datetime.fromisoformat(f"{said}T12:00Z"))
    claim = Claim(text, Evidence("e1", text, said_us, said_us), "episode", happened_on=happened_on)
    mention = Assertion("m1", said_us, said_us, ("f1",), claim)
    return entry(text, kind="episode", valid_from_us=said_us, mentions=(mention,))


ENTRIES = [
    entry("The user is allergic to peanuts.", importance=1.0),
    entry("I work in IT.", importance=0.8),
    entry("The user's son is called Will."),
    entry("The user plays chess and loves it."),
    episode("The user ran a half marathon.", "2026-04-15", "2026-04-11"),
    episode("The user's boiler broke down.", "2026-04-16"),
    episode("The user visited Rome.", "2026-04-09", "2026-03"),
    episode("The user has a conference in Oslo.", "2026-01-05", "2026-04-21/2026-04-23"),
    *(entry(text, Scope("acme", language)) for language, texts in LANGUAGES.items() for text in texts),
]


@pytest_asyncio.fixture(
    scope="module", loop_scope="module", params=[MODEL, Crowded()], ids=["default", "crowded"]
)
async def catalog(request, tmp_path_factory):
    async with embedded_catalog(tmp_path_factory.mktemp("search"), "test") as catalog:
        await (await catalog.create(1, request.param, "log")).write(ENTRIES)
        await catalog.promote(1)
        yield catalog, request.param


async def found(catalog, query, language=None, **weights):
    store = await catalog[0].live(catalog[1], Weights(**weights))
    return await search(store, query, Scope("acme", language) if language else ANA, now_us=FRIDAY)


@pytest.mark.parametrize(
    ("query", "word"),
    [
        ("Suggest a recipe with Thai peanut sauce", "peanuts"),
        ("Got a Thai peanut sauce recipe?", "peanuts"),
        ("IT", "IT"),
        ("it", "IT"),
        ("Any good courses for people in IT these days?", "IT"),
        ("Will", "Will"),
        ("What happened last week?", "marathon"),
        ("What happened yesterday?", "boiler"),
        ("What did I do last month?", "Rome"),
        ("Anything on next Wednesday?", "Oslo"),
        ("What was I up to 6 days ago?", "marathon"),
    ],
)
async def test_a_shared_word_a_short_name_or_a_time_finds_its_memory(catalog, query, word):
    assert word in (await found(catalog, query))[0]


@pytest.mark.parametrize("query", ["Tell me about myself", "what have you learned about me?"])
async def test_a_question_about_the_whole_user_gives_the_most_important_first(catalog, query):
    texts = await found(catalog, query)
    assert (len(texts), texts[:2]) == (8, [each.text for each in ENTRIES[:2]])


@pytest.mark.parametrize(
    "query",
    ["Will it snow in Canada?", "Explain quantum entanglement", "What happened last year?", "Tell me a joke"],
)
async def test_an_unrelated_question_finds_nothing(catalog, query):
    assert await found(catalog, query) == []


@pytest.mark.parametrize(
    ("query", "language"),
    [
        ("有什么不能吃的？", "zh"),
        ("Какие у меня увлечения?", "ru"),
        ("Any allergies?", "zh"),
        ("Where is home?", "hi"),
    ],
)
async def test_a_floor_never_hides_what_the_embedder_cannot_read(catalog, query, language):
    assert sorted(await found(catalog, query, language)) == sorted(LANGUAGES[language])


async def test_a_query_that_the_embedder_cannot_read_hides_nothing(catalog):
    assert len(await found(catalog, "我对什么过敏？")) == 8


@pytest.mark.parametrize("query", ["Mirela Dobre: any allergies?", "Is Mirela Dobre allergic to anything?"])
async def test_a_user_with_no_name_may_be_whoever_the_question_names(catalog, query):
    assert "peanuts" in (await found(catalog, query))[0]


@pytest.mark.parametrize(
    ("query", "language"),
    [
        ("我对什么过敏？", "zh"),
        ("개", "ko"),
        ("우리 개가 아파", "ko"),
        ("На что у меня аллергия?", "ru"),
        ("क्या मैं शाकाहारी हूँ?", "hi"),
    ],
)
async def test_keywords_decide_where_the_embedder_cannot_read_the_script(catalog, query, language):
    assert (await found(catalog, query, language))[:1] == LANGUAGES[language][:1]


async def test_a_floor_that_is_set_is_a_cosine_of_the_embedder_itself(catalog):
    expected = 8 if catalog[1].name == "crowded" else 0
    assert len(await found(catalog, "Explain quantum entanglement", floor=0.6)) == expected


async def test_an_embedder_is_multilingual_if_it_pairs_translations():
    class Translating:
        name = "translating"

        async def embed(self, texts):
            places = {text: place for script in SCRIPTS for place, text in enumerate(samples(script)[1])}
            return await MODEL.embed([samples("LATIN")[1][places[text]] for text in texts])

    assert await is_multilingual(Translating())
    assert not await is_multilingual(Crowded())


@pytest.mark.parametrize(
    ("phrase", "first", "last"),
    [
        ("the day before yesterday", "2026-04-15", "2026-04-15"),
        ("Last Week", "2026-04-06", "2026-04-12"),
        ("last weekend", "2026-04-11", "2026-04-12"),
        ("last Friday", "2026-04-10", "2026-04-10"),
        ("a couple of months ago", "2026-02-01", "2026-02-28"),
        ("in the past 3 days", "2026-04-14", "2026-04-17"),
        ("over the past week", "2026-04-10", "2026-04-17"),
        ("the next two weeks", "2026-04-17", "2026-05-01"),
        ("next year", "2027-01-01", "2027-12-31"),
        ("in February 2024", "2024-02-01", "2024-02-29"),
        ("999 years ago", "1027-01-01", "1027-12-31"),
    ],
)
async def test_a_time_phrase_is_read_against_the_day(phrase, first, last):
    assert days_asked(phrase, date(2026, 4, 17)) == [(date.fromisoformat(first), date.fromisoformat(last))]
