import pytest

from afterword.records import Evidence
from afterword_extractors.builtin import read_statement

EVIDENCE = Evidence("e1", "quote", 0, 0)


def read(text, subject="user"):
    """Each claim as `attribute=value`, with a leading minus for a retraction."""
    claims = read_statement(text, EVIDENCE, subject)
    return [f"{'-' * claim.retracts}{claim.attribute}={claim.value}" for claim in claims]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I live in São Paulo.", "home=São Paulo"),
        ("I just moved to Berlin last month!", "home=Berlin"),
        ("i live in berlin", "home=berlin"),
        ("i live in tartu", "home=tartu"),
        ("I live in tartu", "home=tartu"),
        ("i moved to graz", "home=graz"),
        ("just moved to ljubljana last week", "home=ljubljana"),
        ("im based in cluj napoca now", "home=cluj napoca"),
        ("im a nurse at karolinska", "employer=karolinska"),
        ("I'm gluten-free.", "dietary_restriction=gluten-free"),
        ("I live in a small flat in Ghent.", "home=Ghent"),
        ("Lives in Berlin", "home=Berlin"),
        ("The user works at Talo", "employer=Talo"),
        ("I work at Talo now.", "employer=Talo"),
        ("I'm a nurse at Elm Clinic", "employer=Elm Clinic"),
        ("I've switched jobs and now work for Globex.", "employer=Globex"),
        ("I’m a data scientist.", "job=data scientist"),
        ("Call me Ines", "name=Ines"),
        ("From now on call me Ines.", "name=Ines"),
        ("User's name is Jean-Luc", "name=Jean-Luc"),
        ("I'm 34.", "age=34"),
        ("My birthday is on 3 May.", "birthday=3 May"),
        ("My time zone is Europe/Oslo", "time_zone=Europe/Oslo"),
        ("Is vegetarian", "diet=vegetarian"),
        ("I got married last week", "relationship_status=married"),
        ("I can't eat shellfish, allergy.", "allergy=shellfish"),
        ("Has a peanut allergy", "allergy=peanut"),
        ("I love camping", "likes=camping"),
        ("I can't stand camping now.", "dislikes=camping"),
        ("I prefer tea to coffee.", "likes=tea to coffee"),
        ("I like books with a lot of maps.", "likes=books with a lot of maps"),
        ("Doesn't like olives", "dislikes=olives"),
        ("My favourite colour is teal.", "favourite_colour=teal"),
    ],
)
def test_a_statement_gives_its_attribute_and_value(text, expected):
    assert read(text)[-1] == expected


@pytest.mark.parametrize(
    "text",
    [
        "I once lived in Tartu.",
        "I moved to Leeds when I was six.",
        "I'm moving to Berlin next month.",
        "I want to quit and work at Google.",
        "I moved to Linux.",
        "I left Paris for Berlin.",
        "I live in fear of deadlines.",
        "I work at night.",
        "i live in fear",
        "i moved to marketing",
        "i moved to linux",
        "i moved to a new team",
        "i live in constant chaos",
        "I moved to zsh.",
        "I run Elm Clinic's book club.",
        "I'm a runner.",
        "I'm 5 minutes late.",
        "I'm single-handedly fixing this.",
        "Call me later.",
        "He thinks I'm rich and I live in Monaco.",
        "I used to think Pluto was a planet.",
        "I used to play the oboe as a kid.",
        "Ana lives in Madrid",
        "我在青禾设计工作。",
        "",
    ],
)
def test_a_look_alike_is_one_plain_claim(text):
    assert read(text) == ["="]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I left Norvik for Talo.", ["employer=Talo", "-employer=Norvik"]),
        ("No longer lives in Berlin", ["-home=Berlin"]),
        ("I used to live in Paris but now I'm in Lyon.", ["-home=Paris", "home=Lyon"]),
        ("I used to live in Tartu.", ["former_home=Tartu", "-home=Tartu"]),
        ("I'm not vegan any more.", ["-diet=vegan"]),
        ("I gave up coffee.", ["-habit=coffee"]),
        ("i left norvik for talo", ["employer=talo", "-employer=norvik"]),
        ("I sold my boat last week.", ["=", "-owns=boat"]),
        ("I don't enjoy watching Joan Crawford's films anymore.", ["-likes=Joan Crawford"]),
        ("I used to love folk music, but I've gone off it.", ["-likes=folk music"]),
        ("I used to love Italian films.", ["-likes=Italian films"]),
        ("I've gone off 70s music.", ["-likes=70s", "-likes=1970s"]),
        ("I've started to prefer tea over coffee.", ["likes=tea", "-likes=coffee"]),
        ("I'm getting into chess instead of poker.", ["likes=chess", "-likes=poker"]),
        ("I used to hate olives, but now I love them!", ["likes=olives", "-dislikes=olives"]),
        ("I used to love jazz, but these days I'm into techno.", ["-likes=jazz", "likes=techno"]),
    ],
)
def test_an_ending_retracts_a_short_value(text, expected):
    assert read(text) == expected


def test_each_assertion_of_a_sentence_has_its_own_words():
    claims = read_statement("I live in Oslo and work at Talo, and I have twins.", EVIDENCE)
    assert [claim.text for claim in claims] == ["I live in Oslo", "I work at Talo", "I have twins."]


@pytest.mark.parametrize(
    ("text", "attribute", "adds"),
    [
        ("I also work at Talo on weekends.", "employer", True),
        ("I live in Nice too.", "home", True),
        ("I'm also keto.", "diet", True),
        ("I work at Talo.", "employer", False),
        ("I also moved to Berlin.", "home", False),
    ],
)
def test_also_adds_a_value(text, attribute, adds):
    [claim] = read_statement(text, EVIDENCE)
    assert (claim.attribute, claim.adds) == (attribute, adds)


@pytest.mark.parametrize(
    ("text", "vital"),
    [
        ("My nephew is allergic to cashews.", True),
        ("I have ulcerative colitis.", True),
        ("Takes 10 mg of ramipril", True),
        ("We keep kosher.", True),
        ("I don't eat meat anymore.", True),
        ("I love Doctor Who.", False),
        ("I don't eat out much.", False),
        ("I live in Oslo.", False),
    ],
)
def test_rules_alone_mark_what_matters_for_safety(text, vital):
    assert (read_statement(text, EVIDENCE)[0].importance == 1) is vital


def test_a_statement_cannot_forget():
    assert not any(claim.forgets for claim in read_statement("Please forget where I live.", EVIDENCE))


def test_a_relative_has_an_attribute_of_their_own():
    [claim] = read_statement("My sister lives in Madrid and works at Zara.", EVIDENCE)
    assert claim.attribute == "sister"


def test_the_subject_may_be_named():
    assert read("Noor lives in Accra", subject="Noor") == ["home=Accra"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("From now on always answer in French.", "instruction"),
        ("Keep your answers short.", "instruction"),
        ("Whenever I ask for code, use Rust.", "instruction"),
        ("From now on I'm cycling to work.", "fact"),
        ("Never give up!", "fact"),
        ("Autumn is my favourite season.", "preference"),
        ("I ran a marathon last Sunday.", "episode"),
        ("I keep bees.", "fact"),
    ],
)
def test_kinds(text, kind):
    assert [claim.kind for claim in read_statement(text, EVIDENCE)] == [kind]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("unit", ["I ", "a", " ", "I used to ", "now ", "really ", ", I am ", "'", "than "])
def test_repetitive_text_does_not_hang(unit):
    for size in (590, 100_000):
        assert read_statement("I " + unit * (size // len(unit)) + "x", EVIDENCE)
