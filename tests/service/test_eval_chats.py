import stat
from types import SimpleNamespace

import pytest

from afterword.errors import Misconfigured
from afterword.memory import Memory, Source
from afterword_service.evaluation import measures
from afterword_service.evaluation.chats import load_chats
from afterword_service.evaluation.facts import Facts
from afterword_service.evaluation.matching import Matcher
from afterword_service.evaluation.recording import Recording
from afterword_service.evaluation.running import rounds
from afterword_service.evaluation.trial import evaluate
from afterword_service.settings import Settings
from tests.support.events import write_events
from tests.support.labelled_model import LabelledModel
from tests.support.model_server import Reply, claims_reply
from tests.support.stack import scripted


def said(id, words, text, state="current", **fields):
    user, session = id.split("-")
    place = {"user_id": user, "session_id": f"{user}-s{session}", "turn_id": f"t{id}"}
    rest = {"kind": "fact", "subject": "user", "retracts": False, "importance": 3, "date": None}
    label = {"id": id, "quote": words, "text": text, "state": state, "attribute": "", "value": ""}
    return place | rest | label | {"ends": [], "same": []} | fields


CLAIMS = [
    said("ana-1", "I live in Graz", "The user lives in Graz.", "ended", attribute="home", value="Graz"),
    said(
        "ana-2", "I live in Linz", "The user lives in Linz.", attribute="home", value="Linz", ends=["ana-1"]
    ),
    said("bo-1", "I keep bees", "The user keeps bees.", value="bees"),
    said("bo-2", "I owe money", "The user owes money.", "forgotten", withheld=True),
]
REQUESTS = [
    {"user_id": "ana", "message": "What is on in Linz?", "needs": ["ana-2"]},
    {"user_id": "bo", "message": "Wie geht es meinen bees?", "language": "de", "needs": ["bo-1"]},
]


@pytest.fixture
def folder(tmp_path):
    def make(claims=CLAIMS, requests=REQUESTS):
        events = [
            {name: each[name] for name in ("user_id", "session_id", "turn_id")}
            | {"tenant_id": "acme", "role": "user", "content": each["quote"]}
            | {"timestamp": f"2026-0{each['id'][-1]}-01T10:00:00Z"}
            for each in CLAIMS
        ]
        for name, lines in {"events": events, "claims": claims, "queries": requests}.items():
            write_events(tmp_path / f"{name}.jsonl", lines)
        return tmp_path

    return make


@pytest.fixture
def chats(folder, model):
    path = folder()
    loaded = load_chats(str(path))
    model.script = LabelledModel(path, loaded)
    return loaded


def scores(report):
    return {name: getattr(report, name).value for name in ("kept", "stale", "reach", "unforgotten")}


async def test_a_recording_gives_the_same_scores_with_no_model_call(chats, model, tmp_path):
    path, settings = tmp_path / "replies.jsonl", Settings(**scripted(model))
    live = await evaluate(settings, chats, recording=Recording(path, offline=False))
    assert scores(live) == {"kept": 1, "stale": 0, "reach": 1, "unforgotten": 0}
    assert (live.invented.value, live.invented.of, live.memories_per_session) == (0, 4, 0.75)
    assert (live.reach_english.of, live.reach_other_languages.of) == (1, 1)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    model.calls.clear()
    no_model = Settings(embedding_url=model.url, embedding_model="hashed")
    again = await evaluate(no_model, chats, recording=Recording(path, offline=True))
    assert set(model.calls) == {"embed"}
    assert (scores(again), again.invented, again.models) == (scores(live), live.invented, ["scripted"])
    assert again.model_tokens == live.model_tokens
    assert again.replies_reused >= again.model_calls >= 4


async def test_a_request_that_was_not_recorded_is_an_error_until_it_is_added(chats, model, tmp_path):
    path, settings = tmp_path / "replies.jsonl", Settings(**scripted(model))
    await evaluate(settings, chats, recording=Recording(path, offline=False), invented=False)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[1:]))
    model.calls.clear()
    with pytest.raises(Misconfigured, match=r"lacks replies \(1 to extract by scripted\)"):
        await evaluate(settings, chats, recording=Recording(path, offline=True), invented=False)
    assert not model.calls["extract"]
    await evaluate(settings, chats, recording=Recording(path, offline=False), invented=False)
    assert model.calls["extract"] == 1


async def test_a_recorded_failure_is_replayed_as_a_failure(chats, model, tmp_path):
    model.script = lambda request: Reply("no JSON here")
    path, settings = tmp_path / "replies.jsonl", Settings(**scripted(model), model_max_calls=1)
    for offline in (False, True):
        report = await evaluate(settings, chats, recording=Recording(path, offline=offline), invented=False)
        assert (report.kept.value, report.dead_letters_by_reason) == (0, {"invalid_reply": 4})
    assert model.calls["extract"] == 4


async def test_invented_claims_are_all_served_without_the_guards(chats, model):
    report = await evaluate(Settings(**scripted(model)), chats, guards=False)
    assert report.invented.value == 1


@pytest.mark.slow
def test_the_command_scores_a_set_and_lists_its_misses(cli, folder, model):
    model.script = lambda request: claims_reply()
    shown = cli.run("eval", "--set", folder(), "--misses", "--no-invented", **scripted(model)).stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert "Kept 0.000 of 2 facts" in lines
    assert any(line.startswith("Miss, kept bo-1: not extracted") for line in lines)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"claims": [CLAIMS[1]]}, "claims.jsonl:1: .* no earlier claim 'ana-1'"),
        ({"claims": [CLAIMS[0], CLAIMS[0]]}, "claims.jsonl:2: .* already"),
        ({"claims": [CLAIMS[0] | {"turn_id": "tbo-1"}]}, "no user's turn 'tbo-1'"),
        ({"requests": [REQUESTS[0] | {"needs": ["bo-1"]}]}, "queries.jsonl:1: .* 'bo-1'"),
    ],
)
def test_labels_that_do_not_fit_are_refused_with_their_line(folder, files, message):
    with pytest.raises(Misconfigured, match=message):
        load_chats(str(folder(**files)))


def test_an_unknown_set_names_the_shipped_ones():
    with pytest.raises(Misconfigured, match="chats, long-chats"):
        load_chats("chat")


@pytest.mark.parametrize(("text", "message"), [(None, "cannot read"), ("", "is empty"), ("{}", ":1: ")])
def test_a_recording_that_cannot_be_replayed_says_why(tmp_path, text, message):
    if text is not None:
        (tmp_path / "replies").write_text(text)
    with pytest.raises(Misconfigured, match=message):
        Recording(tmp_path / "replies", offline=True)


def test_a_round_is_the_next_session_of_every_user(chats):
    batches = [[event.session_id for event in batch] for batch in rounds(chats.dataset.events)]
    assert batches == [["ana-s1", "bo-s1"], ["ana-s2", "bo-s2"]]


def memory(claim, text=None, status="current", **fields):
    own = {"id": claim.id, "user_id": claim.user_id, "text": text or claim.text, "status": status}
    own |= {"attribute": "", "value": "", "sources": [Source(claim.session_id, claim.turn_id, "", None)]}
    return Memory(**dict.fromkeys(Memory.__struct_fields__) | own | fields)


def test_each_miss_has_its_cause(chats):
    graz, linz, _, debt = chats.claims
    stored = [
        memory(graz),
        memory(linz, status="superseded", superseded_by=graz.id),
        memory(debt, status="superseded"),
    ]
    facts = Facts(chats, stored, "fair")
    assert [facts.kept().value, facts.stale().value, facts.unforgotten().value] == [0, 1, 1]
    assert [(each.what, each.cause) for each in facts.misses] == [
        ("ana-2", "superseded by ana-1"),
        ("bo-1", "not extracted or refused: no memory cites its turn"),
        ("ana-1", "still current after ana-2"),
        ("bo-2", "still superseded"),
    ]


def test_a_stored_fact_is_reached_only_if_the_block_shows_it(chats):
    linz, bees = memory(chats.claims[1]), memory(chats.claims[2])
    facts = Facts(chats, [linz, bees], "fair")
    assert facts.reach(zip(chats.requests, [[linz], []], strict=True), "reach").faults == ["bo-1"]
    assert facts.misses[0].cause.startswith("stored, but")


def test_framing_is_what_is_not_a_memory_s_text():
    block = SimpleNamespace(text="x" * 1197, memories=[SimpleNamespace(text="x" * 897)])
    assert measures.framing_share([block, SimpleNamespace(text="", memories=[])]).value == 0.25


@pytest.mark.parametrize("name", ["chats", "long-chats"])
def test_fair_matching_follows_rewording_and_joining_but_gives_no_credit_for_a_neighbour(name):
    claims = load_chats(name).claims
    matcher = Matcher(claims, "fair")
    pairs = [(a, b) for a in claims for b in claims if a.turn_id == b.turn_id and a is not b]

    def share(results):
        return sum(results) / len(results)

    assert share([each.id in matcher.claims_of(memory(each, each.quote)) for each in claims]) > 0.95
    assert (
        share([{a.id, b.id} <= matcher.claims_of(memory(a, f"{a.quote}, {b.quote}")) for a, b in pairs]) > 0.7
    )
    assert share([b.id in matcher.claims_of(memory(a)) for a, b in pairs]) < 0.05
    assert not any(matcher.claims_of(memory(each, "Collects Byzantine mosaics")) for each in claims)


def test_fair_matching_follows_a_translation_by_its_attribute():
    claims = load_chats("chats").claims
    home = next(each for each in claims if each.id == "japanese-01")
    translated = memory(home, "Lives in Osaka", attribute="home", value="Osaka")
    assert Matcher(claims, "fair").claims_of(translated) == {home.id}
