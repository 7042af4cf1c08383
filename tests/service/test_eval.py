import gzip
from datetime import UTC, datetime

import pytest

from afterword.errors import AfterwordError, Misconfigured
from afterword.memory import Memory, Source
from afterword.records import Scope
from afterword_service.evaluation import measures
from afterword_service.evaluation.labels import Asked, Label, Session, load
from afterword_service.evaluation.trial import evaluate
from afterword_service.settings import Settings
from tests.pipeline.scripts import answering, fact
from tests.support.events import session, write_events
from tests.support.model_server import Reply, error_reply
from tests.support.stack import scripted

SCOPE = Scope("acme", "u1")
EVENTS = [
    *session("I love camping.", id="s1", at="2026-03-01"),
    *session("What is the capital of Peru?", "A: Lima.", id="s2", at="2026-03-02"),
    *session("I no longer love camping.", id="s3", at="2026-03-03"),
    *session("A: Anything else?", "Not really.", id="s4", at="2026-03-04"),
]
for each in EVENTS:
    if "turn_id" in each:
        each["turn_id"] = f"{each['session_id']}-{each['turn_id']}"


def label(session_id, type="preference", **fields):
    turns = {"memory_turns": [f"{session_id}-t1"]} if type != "no_memory" else {}
    return {"user_id": "u1", "session_id": session_id, "session_type": type} | turns | fields


def question(text, *turn_ids):
    return {"user_id": "u1", "question": text, "turn_ids": turn_ids}


LABELS = [
    label("s1", operation="add", details={"item": "Camping"}),
    label("s2", "no_memory"),
    label("s3", operation="delete", details={"item": "camping"}),
    label("s4", "goal", memory_turns=["s4-t2"]),
]


@pytest.fixture
def dataset(tmp_path):
    def make(labels=LABELS, questions=None, events=EVENTS, first=None):
        return load(
            [write_events(tmp_path / "events.jsonl", events)],
            None if labels is None else write_events(tmp_path / "labels.jsonl", labels),
            None if questions is None else write_events(tmp_path / "questions.jsonl", questions),
            first,
        )

    return make


@pytest.mark.slow
def test_the_command_scores_a_model_and_leaves_the_configured_stores_alone(cli, model, tmp_path):
    events = [*EVENTS, *session("I keep bees.", id="s5", at="2026-03-05")]
    arguments = [
        *("eval", write_events(tmp_path / "events.jsonl", events)),
        *("--labels", write_events(tmp_path / "labels.jsonl", LABELS)),
        *("--questions", write_events(tmp_path / "questions.jsonl", question("bees", "t1"))),
    ]
    (tmp_path / "afterword.toml").write_text('[tenants.acme]\nmodel = "other"\n')
    report = cli.json(*arguments, "--model", "tried", **scripted(model))
    assert report["models"] == ["tried"]
    assert report["capture"] == {"value": 0.6667, "of": 3, "faults": ["acme/u1/s4"]}
    assert report["junk"] == report["stale"] == {"value": 0, "of": 1, "faults": []}
    assert report["evidence_kept"] == report["evidence_recall_at_10"] == {"value": 1, "of": 1, "faults": []}
    assert (report["sessions"], report["windows"]) == (5, 5)
    assert report["model_calls"] >= 5
    assert report["model_tokens"]["prompt"] > 0
    assert not (tmp_path / ".afterword").exists()

    shown = cli.run(*arguments, "--sessions", 2, "--model", "builtin", **scripted(model)).stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert lines[:3] == ["Extractor builtin", "Capture 1.000 of 1 session", "Junk 0.000 of 1 session"]
    assert "Model calls 0" in lines


def test_the_command_needs_something_to_score_against(cli):
    assert "--labels" in cli.run("eval", "events.jsonl", code=2).stderr


@pytest.mark.parametrize(("guards", "junk", "refusals"), [(True, 0, 1), (False, 1, 0)])
async def test_an_invented_claim_is_junk_only_without_the_guards(dataset, model, guards, junk, refusals):
    invented = "Has a parrot called Mango"
    model.script = answering({"What is the capital of Peru?": fact(invented)}, unsaid=[invented])
    one = dataset([label("s2", "no_memory")], events=[each for each in EVENTS if each["session_id"] == "s2"])
    report = await evaluate(Settings(**scripted(model)), one, guards=guards)
    assert (report.junk.value, sum(report.refused_by_reason.values())) == (junk, refusals)
    assert report.capture is None


async def test_an_unreadable_reply_is_reported_beside_the_score(dataset, model):
    model.script = lambda request: Reply("no JSON here")
    report = await evaluate(Settings(**scripted(model), model_max_calls=1), dataset(first=1))
    assert (report.capture.value, sum(report.dead_letters_by_reason.values())) == (0, 1)


async def test_an_outage_gives_no_score(dataset, model):
    model.script = lambda request: error_reply(429, code="insufficient_quota")
    with pytest.raises(AfterwordError, match="nothing scored"):
        await evaluate(Settings(**scripted(model), give_up_seconds=0.1), dataset(first=1))


@pytest.mark.parametrize(
    ("options", "message"), [({"guards": False}, "needs a model"), ({"model": "m"}, "OPENAI_API_KEY")]
)
async def test_options_that_cannot_work_are_refused(dataset, options, message):
    with pytest.raises(Misconfigured, match=message):
        await evaluate(Settings(), dataset(), **options)


def test_the_first_sessions_keep_only_what_rests_on_them(dataset):
    first = dataset(questions=[question("a", "s1-t1", "s2-t2"), question("b", "s1-t1", "s3-t1")], first=2)
    assert {event.session_id for event in first.events} == {"s1", "s2"}
    assert [each.session_id for _, each in first.labels] == ["s1", "s2"]
    assert first.questions == [Asked(SCOPE, "a", {"s1-t1", "s2-t2"}, {"s1-t1"})]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels": [LABELS[0], "{"]}, "labels.jsonl:2: "),
        ({"labels": []}, "labels.jsonl is empty"),
        ({"labels": [label("s1", "chat")]}, "session_type"),
        ({"labels": [label("s9")]}, "no session 's9'"),
        ({"labels": [label("s1", user_id="u2")]}, "no user 'u2'"),
        ({"labels": [label("s1"), label("s1")]}, ":2: session 's1' already has a label"),
        ({"labels": [label("s1", memory_turns=[])]}, "needs `memory_turns`"),
        ({"labels": [label("s1", memory_turns=["s2-t1"])]}, "has no turn 's2-t1'"),
        ({"labels": [label("s3", operation="delete")]}, "details.item"),
        ({"labels": [LABELS[3]], "first": 1}, "no label or question"),
        ({"labels": [LABELS[2] | {"memory_turns": ["t1"]}], "events": session("Hi", id="s3")}, "timestamp"),
        ({"events": EVENTS + session("Hi", tenant_id="globex")}, "`tenant_id` is needed"),
        ({"events": [EVENTS[0], {"user_id": "u1"}]}, "events.jsonl:2: `tenant_id`"),
        ({"questions": [question("a")]}, "questions.jsonl:1: .*turn_ids"),
        ({"questions": [question("a", "t9")]}, "turn 't9' must be in one session"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(dataset, files, message):
    with pytest.raises(Misconfigured, match=message):
        dataset(**files)


def test_files_may_be_gzipped_and_must_be_whole(tmp_path):
    events, labels = write_events(tmp_path / "events.jsonl", EVENTS), tmp_path / "labels.jsonl.gz"
    with pytest.raises(Misconfigured, match="cannot read"):
        load([events], labels, None, None)
    labels.write_bytes(gzip.compress(write_events(tmp_path / "plain", LABELS).read_bytes()))
    assert len(load([events], labels, None, None).labels) == 4
    labels.write_bytes(labels.read_bytes()[:-20])
    with pytest.raises(Misconfigured, match="cannot read"):
        load([events], labels, None, None)


def day(number):
    return datetime(2026, 3, number, tzinfo=UTC)


def memory(text, *cited, valid_to=None, user_id="u1"):
    """Each citation is a session number and a turn id."""
    sources = [Source(f"s{number}", turn_id, text, day(number)) for number, turn_id in cited]
    own = {"tenant_id": "acme", "user_id": user_id, "text": text, "valid_to": valid_to, "sources": sources}
    return Memory(**dict.fromkeys(Memory.__struct_fields__) | {"namespace": ""} | own)


def labelled(number, type="preference", operation=None, **details):
    each = Label("u1", f"s{number}", type, operation=operation, memory_turns=("t1",), details=details)
    return Session(SCOPE, each.session_id, number, end=day(number)), each


def test_capture_needs_the_labelled_turn_of_the_same_session_and_user():
    labels = [labelled(1), labelled(2), labelled(3, "goal"), labelled(4, "activity")]
    memories = [memory("a", (1, "t1"), (2, "t2")), memory("b", (3, "t1"), user_id="u2")]
    score = measures.capture(labels, measures.Citations(memories))
    assert (score.of, score.faults) == (3, ["acme/u1/s2", "acme/u1/s3"])


@pytest.mark.parametrize(
    ("memories", "expected"),
    [
        ([memory("Likes Jazz", (2, "t1"))], 1),
        ([memory("Likes jazz", (2, "t1"), valid_to=day(3))], 0),
        ([memory("Likes jazz", (2, "t1"), valid_to=day(4))], 1),
        ([memory("Likes jazz", (2, "t1"), valid_to=day(3)), memory("Plays jazz", (2, "t1"))], 1),
        ([memory("Likes jazz", (2, "t1"), (3, "t1"))], None),
        ([memory("Likes jazz", (1, "t1"))], None),
        ([memory("Likes tea", (2, "t1"))], None),
    ],
)
def test_stale(memories, expected):
    update = labelled(3, operation="update", item="techno", old_item="jazz")
    labels = [labelled(1, item="jazz"), labelled(2, item="jazz"), update]
    score = measures.stale(labels, measures.Citations(memories))
    assert (score and score.value) == expected


def test_recall_counts_the_first_ten_distinct_turns():
    found = [memory("a", (1, "t0"))] * 5 + [memory("b", (1, f"t{number}")) for number in range(1, 12)]
    asked = Asked(SCOPE, "q", frozenset({"t9", "t10"}), frozenset())
    assert measures.evidence_recall([(asked, found)]).value == 0.5
