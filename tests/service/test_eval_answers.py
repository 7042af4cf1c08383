import json
import re

import pytest

from afterword.errors import AfterwordError, Misconfigured
from afterword_service.evaluation.labels import load
from afterword_service.evaluation.recording import Recording
from afterword_service.evaluation.trial import Judging, evaluate
from afterword_service.settings import Settings
from tests.pipeline.scripts import answering
from tests.support.events import session, write_events
from tests.support.model_server import error_reply
from tests.support.stack import scripted

EVENTS = [*session("I keep bees.", at="2026-03-01"), *session("I love camping.", id="s2", at="2026-03-02")]
QUESTIONS = [
    {"user_id": "u1", "question": "What do I keep?", "answer": "bees", "category": "said"},
    {"user_id": "u1", "question": "Which year was I born?", "answer": 1984, "category": 2},
]
BLOCKS = [
    {"question": "Which year was I born?", "peer": "Born in 1984"},
    {"question": "What do I keep?", "user_id": "u1", "peer": "Likes honey. " * 40},
    {"question": "What do I keep?", "user_id": "someone else", "peer": "bees"},
]


def judging(request):
    """Marks a block by whether it holds the answer's words."""
    if '"marks"' not in request.instructions:
        return answering()(request)
    _, answer, *blocks = (json.loads(each) for each in re.findall(r'^[\w ]+: (".*")$', request.text, re.M))
    marks = [{"block": number, "mark": int(answer in block)} for number, block in enumerate(blocks, 1)]
    return json.dumps({"marks": marks})


@pytest.fixture
def trial(tmp_path, model):
    model.script = judging

    def run(questions=QUESTIONS, blocks=BLOCKS, recording=None, **options):
        events = write_events(tmp_path / "events.jsonl", EVENTS)
        dataset = load([events], None, write_events(tmp_path / "questions.jsonl", questions), None)
        how = Judging("judge", write_events(tmp_path / "blocks.jsonl", blocks), **options)
        settings = Settings(**scripted(model), give_up_seconds=0.1)
        return evaluate(settings, dataset, judging=how, recording=recording)

    return run


async def test_each_system_gets_its_own_marks_from_a_judge_that_sees_no_names(trial, model, tmp_path):
    report = await trial(size_of="peer", save=tmp_path / "saved.jsonl")
    ours, sized, peer = report.answers
    assert (ours.system, ours.marks, ours.by_category) == ("afterword", [1, 0], {"said": 1, "2": 0})
    assert ours.score.faults == ["acme/u1/Which year was I born?"]
    assert (peer.system, peer.marks, peer.score.value) == ("peer", [0, 1], 0.5)
    assert sized.block_characters <= peer.block_characters
    asked = [each.text for each in model.requests if each.body["model"] == "judge"]
    assert len(asked) == 2 and not any("peer" in each or "afterword" in each for each in asked)
    saved = [json.loads(line) for line in (tmp_path / "saved.jsonl").read_text().splitlines()]
    assert "bees" in saved[0]["afterword"] and saved[1]["peer"] == "Born in 1984"


async def test_a_recording_holds_the_judge_too(trial, model, tmp_path):
    first = await trial(recording=Recording(tmp_path / "replies.jsonl", offline=False))
    model.script = lambda request: error_reply(500)
    again = await trial(recording=Recording(tmp_path / "replies.jsonl", offline=True))
    assert again.answers == first.answers != []


@pytest.mark.parametrize(
    ("reply", "cause"),
    [('{"marks":[{"block":1,"mark":1}]}', "did not mark every block"), (error_reply(401), "gave up")],
)
async def test_a_judge_that_fails_gives_no_score(trial, model, reply, cause):
    model.script = lambda request: reply if request.body["model"] == "judge" else judging(request)
    with pytest.raises(AfterwordError, match=cause):
        await trial()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"blocks": BLOCKS[:1]}, "one line for 'What do I keep\\?', and has 0"),
        ({"blocks": [BLOCKS[0] | {"more": ""}, BLOCKS[1]]}, "names other systems"),
        ({"size_of": "nobody"}, "must name a system of --blocks \\(peer\\)"),
        ({"questions": [{"user_id": "u1", "question": "Why?"}]}, "questions.jsonl:1: .*`answer`"),
    ],
)
async def test_files_that_do_not_fit_are_refused_before_a_model_is_paid(trial, model, options, cause):
    with pytest.raises(Misconfigured, match=cause):
        await trial(**options)
    assert model.requests == []
