"""Who and what memories name, and which names are one."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from afterword.memory import ScoredMemory
from afterword.times import DAY
from afterword_core.views.graph import MAX_ENTITIES_PER_MEMORY, follow
from tests.views.rig import NOW, entry, views


def counts(*said):
    return {each.title: len(each.memory_ids) for each in views(*said).entities().entities}


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("I moved to New York in March.", {"New York": "place"}),
        ("Works at Bank of Ireland on Mondays", {"Bank of Ireland": "organisation"}),
        ("Ana Silva works at Talo", {"Ana Silva": "person", "Talo": "organisation"}),
        ("Likes The Lord of the Rings", {"Lord of the Rings": "thing"}),
        ("Has a dog called Rolo", {"Rolo": "pet"}),
        ("Saw Dr. Okafor. Running helps.", {"Okafor": "person"}),
        ("My daughter May turned six in May", {"May": "person"}),
        ("my sister ana lives nearby", {"ana": "person"}),
        ("My sister still lives nearby", {"My sister": "person"}),
        ("Yoga is great. Work is not. I'm OK.", {}),
        ("I REALLY HATE MORNINGS", {}),
        ("A friend of mine rows", {}),
        (entry("lives in porto", "home", "porto"), {"porto": "place"}),
        (entry("Works at a small startup", "employer", "a small startup"), {}),
        (entry("Rows on Sundays", subject="Ben"), {"Ben": "person"}),
        (entry("मुंबई में रहता है", "home", "मुंबई"), {"मुंबई": "place"}),
    ],
)
def test_what_a_memory_names(said, expected):
    assert {each.title: each.kind for each in views(said).entities().entities} == expected


def test_every_way_to_name_a_person_leads_to_one_entity():
    made = views(
        "My sister Ana is a nurse.",
        "Had lunch with Ana Silva",
        "Ana's car broke down",
        "bought ana a scarf",
        "Is proud of ANA",
        "The user's sister hates flying",
        entry("She is turning forty", "sister_age", "40"),
    )
    [ana] = made.entities().entities
    assert (ana.title, ana.aliases, len(ana.memory_ids)) == ("Ana Silva", ["Ana", "my sister"], 7)


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (["Met Ana Silva", "Met Ana Costa", "Owes Ana money"], {"Ana Silva": 1, "Ana Costa": 1, "Ana": 1}),
        (["My sister Ana rows", "My colleague Ana sings"], {"Ana (sister)": 1, "Ana (colleague)": 1}),
        (["My sister Ana rows", "My colleague Ana Costa sings"], {"Ana": 1, "Ana Costa": 1}),
        (["My sister Ana rows", "My sister Eva sings", "My sister is ill"], {"Ana": 1, "Eva": 1}),
        ([entry("Is Ana Silva", "name", "Ana Silva"), "My aunt Ana rows"], {"Ana Silva": 1, "Ana": 1}),
        (["My friend Ana rows", "My friend is ill"], {"Ana": 1}),
        (["My wife Eva rows", "Met Tom and his wife", "Tom's wife is ill"], {"Eva": 1, "Tom": 2}),
        (["My brother John rows", "Likes John Lennon"], {"John": 1, "John Lennon": 1}),
        (["Lives in Paris", "Met Paris Hilton"], {"Paris": 1, "Paris Hilton": 1}),
        (["My son Will rows", "Says it will rain"], {"Will": 1}),
        (["Works at Apple", "Likes apple pie"], {"Apple": 1}),
        (
            [entry("My sister Ana rows", subject="Ben"), entry("My sister sings", subject="Cai")],
            {"Ana": 1, "Ben": 1, "Cai": 1, "Cai's sister": 1},
        ),
    ],
)
def test_what_could_be_two_stays_two(said, expected):
    assert counts(*said) == expected


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (["Met José", "Owes Jose money"], {"Jose": 2}),
        (["My girlfriend Eva rows", "My wife Eva sings"], {"Eva": 2}),
        (["Eva is my mum", "My mother sings"], {"Eva": 2}),
        (["My dog's name is Rolo", "Our puppy is ill"], {"Rolo": 2}),
        ([entry("東京に住んでいる", "home", "東京"), "東京の寿司が好き"], {"東京": 2}),
    ],
)
def test_what_is_one_is_joined(said, expected):
    assert counts(*said) == expected


def test_a_quote_can_name_a_relative_and_adds_nobody_else():
    told = entry("The user's sister is a nurse", quote="my sister Ana is a nurse, unlike Tom")
    assert counts(told) == {"Ana": 1}


@pytest.mark.parametrize(
    ("corrected", "expected"),
    [
        ("My sister is called Eva", {"Eva": ["my sister"], "Ana": []}),
        ("My cousin Ana rows", {"Ana": ["my cousin"]}),
        ("Ana sings", {"Ana": ["my sister"]}),
    ],
)
def test_a_correction_moves_a_relation(corrected, expected):
    new = entry(corrected, day=1)
    old = entry("My sister Ana rows", status="superseded", superseded_by=new.id)
    assert {each.title: each.aliases for each in views(old, new).entities().entities} == expected


SOUP = [
    "my",
    "her",
    "a",
    "the",
    "of",
    "sister",
    "sister's",
    "name",
    "is",
    "called",
    "Ana",
    "Dr.",
    "lives",
    ",",
    ".",
]
phrases = st.lists(st.sampled_from(SOUP), max_size=6).map(" ".join)
attributes = st.sampled_from(["", "name", "home", "sister", "sister_name"])


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.tuples(phrases, attributes, phrases), max_size=3))
@example([("Rows", "home", ", Ana")])
def test_any_words_give_entities_with_a_title_and_a_memory(rows):
    for each in views(*(entry(*row) for row in rows)).entities().entities:
        assert each.title and each.memory_ids


def test_links_and_the_timeline_cite_their_memories():
    porto = entry("Ana lives in Porto", day=1, status="superseded", valid_to_us=5 * DAY)
    braga = entry("Ana lives in Braga", day=5)
    wedding = entry("Went to Ana's wedding in Porto", day=9, kind="episode", happened_on="1970-01-04")
    ana = views(porto, braga, wedding).entities().entities[0]
    assert {link.title: link.memory_ids for link in ana.links} == {
        "Porto": [porto.id, wedding.id],
        "Braga": [braga.id],
    }
    assert [(each.on.day, each.change, each.memory_id) for each in ana.timeline] == [
        (2, "began", porto.id),
        (4, "happened", wedding.id),
        (6, "ended", porto.id),
        (6, "began", braga.id),
    ]


def test_one_memory_names_a_bounded_number_of_entities():
    assert len(counts("Met " + ", ".join(f"Name{n}" for n in range(100)))) == MAX_ENTITIES_PER_MEMORY


def test_a_hop_reaches_through_an_alias_and_not_through_the_speaker():
    texts = ["My sister is turning forty", "Ana is my sister", "Ana works at Talo", "Rows on Sundays"]
    memories = [entry(text, subject="Ben").view(NOW) for text in texts]
    found = follow([ScoredMemory(**asdict(memories[0]), score=2.0)], memories)
    assert [each.text for each in found] == texts[:3]
    assert follow([], memories) == []
