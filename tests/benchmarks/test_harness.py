"""The benchmarks' own counting and arithmetic, and one tiny run. No peer is needed."""

import gzip
import json
import subprocess
import sys

import pytest

from benchmarks import workloads
from benchmarks.conversations import Conversation, with_long_replies
from benchmarks.counting import Bill, Fact
from benchmarks.meter import message_lists
from benchmarks.processes import ROOT, Subject
from benchmarks.results import Target, table
from tests.support.events import session, write_events
from tests.support.model_server import Request

BEES = Fact("Ada keeps bees.", "Hello there. I keep bees now.")
DIALOGUE = [("user", "How are you?"), ("assistant", "Well, thank you.")]


def request(instructions, text, **body):
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    return Request("/v1/chat/completions", {}, {"model": "scripted", "messages": messages, **body})


def test_a_fact_is_given_once_and_only_for_its_own_turn():
    bill = Bill([BEES])
    replies = [bill(request("Extract.", text)) for text in ("Good day.", BEES.said, BEES.said)]
    assert [len(json.loads(reply.content)["memory"]) for reply in replies] == [0, 1, 0]
    assert (bill.counts["calls"], bill.counts["facts"], bill.fixed_prefix) == (3, 1, "Extract.")


def test_afterword_and_langmem_get_the_same_fact_in_their_own_formats():
    [claim] = json.loads(Bill([BEES])(request("", f'0 "Ada": "{BEES.said}"')).content)["claims"]
    assert claim == ["0", "f", BEES.text]
    [call] = Bill([BEES])(request("", BEES.said, tools=[])).body["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"content": BEES.text}


def test_schemas_and_arbiter_calls_are_billed():
    bill = Bill([])
    bill(request("1234", "5678", tools=["abcd"], response_format="efghij"))
    bill(request('"verdicts"', "12"))
    assert (bill.counts["calls"], bill.counts["prompt_tokens"]) == (2, 6 + 3)


def test_dollars_price_replies_above_prompts_and_include_the_arbiter():
    bill = Bill([])
    replies = [bill(request(each, "12")) for each in ("Extract it", '"verdicts"')]
    prices = [(3 * 0.25 + len(each.content.replace(" ", "")) / 4 * 2) / 1e6 for each in replies]
    assert (bill.counts["dollars"], bill.counts["arbiter_dollars"]) == pytest.approx((sum(prices), prices[1]))


def test_the_arbiter_pays_for_each_answer_that_it_must_give():
    lines = [
        'old 0: "a" 2026-01-01',
        'new 0: "b vs old 0" 2026-01-02',
        'new 1: "c" 2026-01-02 check "d"',
        'new 2 (old 0): "e" 2026-01-02 vs old 0 quote "e"',
    ]
    verdicts = json.loads(Bill([])(request('"verdicts"', "\n".join(lines))).content)["verdicts"]
    assert verdicts == [["1", "yes"], ["2", "both", "0"]]


def test_peers_get_whole_sessions_with_the_speakers_names(tmp_path):
    path = write_events(tmp_path / "events.jsonl", session("a", "b", name="Ada"), session("d", id="s2"))
    contents = [[message["content"] for message in each] for each in message_lists(path)]
    assert contents == [["Ada: a", "Ada: b"], ["d"]]


def test_long_replies_reach_their_share_and_keep_their_ends_and_the_users_words():
    reply = {"role": "assistant", "content": "Bees are fine. They need room. Do you have a garden?"}
    said = {"role": "user", "content": BEES.said}
    longer = with_long_replies(Conversation([said, reply] * 10, []), 0.9)
    assert longer.characters("assistant") / longer.characters("user") == pytest.approx(9, rel=0.02)
    assert longer.events[::2] == [said] * 10
    texts = [each["content"] for each in longer.events[1::2]]
    assert all(each.startswith("Bees are fine.") and each.endswith("a garden?") for each in texts)


def test_traffic_interleaves_sessions_and_closes_each_after_its_turns():
    events = workloads.traffic([DIALOGUE] * 2)
    assert [(each["session_id"][-1], each.get("role", "close")) for each in events] == [
        (number, role) for role in ("user", "assistant", "close") for number in "01"
    ]


def test_a_missed_target_is_shown_as_missed():
    rows = [Target("CPU", 0.51, 0.5).row, Target("Rate", 12345.6, 9000, at_least=True).row]
    assert table(rows).splitlines()[2:] == [
        "| CPU | at most 0.5 | 0.51 | **no** |",
        "| Rate | at least 9,000 | 12,300 | yes |",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
def test_a_process_that_fails_gives_its_error_and_no_figure(tmp_path):
    with (
        Subject(sys.executable, "missing", tmp_path) as subject,
        pytest.raises(RuntimeError, match="No module"),
    ):
        subject.ask()


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
@pytest.mark.slow
def test_the_command_runs_the_pipeline_and_the_store_at_a_small_scale(tmp_path):
    events = "".join(json.dumps(each) + "\n" for each in session("How are you?", "A: Well, thank you."))
    (tmp_path / "monthly.events.jsonl.gz").write_bytes(gzip.compress(events.encode()))
    arguments = ["growth", "store", "--scale", "0.003", "--memora", tmp_path, "--json", tmp_path / "out.json"]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert "## Targets" in done.stdout, done.stderr
    assert done.returncode == ("**no**" in done.stdout)
    results = json.loads((tmp_path / "out.json").read_text())
    assert [(row["Turns"], row["Memories"]) for row in results["growth"]["rows"]] == [(9, 3), (90, 30)]
    assert [row["Memories"] for row in results["store"]["rows"][:2]] == [
        "100 in the store",
        "600 in the store",
    ]
