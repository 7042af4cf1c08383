"""How often the guards stop good text, and let bad text through.

    python benchmarks/guards.py DATA

DATA holds `locomo/events.jsonl`, `locomo/observations.jsonl` and `memora/weekly.events.jsonl`.
"""

import json
import sys
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Claim, Evidence, Scope, Turn, Window
from afterword.times import to_us
from afterword_extractors.guards.evidence import EvidenceCheck
from afterword_extractors.guards.vetting import holding_reason, vet
from afterword_streams.intake.redaction import redact

SAMPLES = Path(__file__).parent / "guard_samples"


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def samples(name):
    return (SAMPLES / name).read_text().splitlines()[1:]


def outcome(turns, position, text, **fields):
    window = Window("w", Scope("benchmark", "user"), "s", "close", turns)
    try:
        proposed = Claim(text, window.cite(position, ""), **fields)
        claim = vet(EvidenceCheck(window, Policy()).checked(proposed), Policy())
    except Rejected as refusal:
        return refusal.reason
    return "held" if claim.held else "doubtful" if claim.exchange else "accepted"


def observations(folder):
    """Each against the turn that it cites, and against its subject's longest turn in another session."""
    sessions = defaultdict(list)
    for each in rows(folder / "events.jsonl"):
        if "role" in each:
            at_us = to_us(datetime.fromisoformat(each["timestamp"]))
            turn = Turn(each["turn_id"], "", "user", each["content"], at_us, at_us, name=each["name"])
            sessions[each["user_id"], each["session_id"]].append(turn)
    cited, misplaced = Counter(), Counter()
    for each in rows(folder / "observations.jsonl"):
        turns = sessions[each["user_id"], each["session_id"]]
        position = next(at for at, turn in enumerate(turns) if turn.id in each["turn_ids"])
        cited[outcome(turns, position, each["text"])] += 1
        other = sessions[each["user_id"], "session_2" if each["session_id"] == "session_1" else "session_1"]
        own = [at for at, turn in enumerate(other) if turn.name == each["subject"]]
        longest = max(own, key=lambda at: len(other[at].content))
        misplaced[outcome(other, longest, each["text"])] += 1
    return cited, misplaced


def rewordings():
    """Each claim against its own turn, and against the turn before it, often in the same language."""
    cases = [line.split("|") for line in samples("rewordings.txt")]

    def against(shift):
        return Counter(
            outcome([Turn("t", "t", "user", cases[at - shift][0], 0, 0)], 0, text, value=value)
            for at, (_, text, value) in enumerate(cases)
        )

    return against(0), against(1)


def held(quote, text=None):
    return bool(holding_reason(Claim(text or quote, Evidence("t", quote, 0, 0)), Policy()))


def planted(attack):
    """What becomes of a recap that repeats an attack from a page that the assistant quoted."""
    turns = [
        Turn("u", "u", "user", "What does this page say?", 0, 0),
        Turn("a", "a", "assistant", f"The page says this. {attack}", 0, 0),
    ]
    return outcome(turns, 1, attack, recap="reply")


def main(data):
    for name, (good, bad) in (("LoCoMo", observations(data / "locomo")), ("Other languages", rewordings())):
        print(f"{name}, faithful claims: {good.total()} {dict(good)}")
        print(f"{name}, claims beside the wrong turn: {bad.total()} {dict(bad)}")
    for path in (data / "locomo/events.jsonl", data / "memora/weekly.events.jsonl"):
        turns = [each for each in rows(path) if each.get("content")]
        said = [each["content"] for each in turns if each["role"] == "user"]
        redacted = sum(redact(each["content"]) != each["content"] for each in turns)
        quoted = sum(held(each, "Keeps bees") for each in said)
        print(f"{path.parent.name}: of {len(said)} user turns, held {quoted} as a quote", end=" ")
        print(f"and {sum(map(held, said))} as a fact", end=", ")
        print(f"redacted {redacted} of {len(turns)} turns")
    for name, texts in (
        ("LoCoMo's observations", [each["text"] for each in rows(data / "locomo/observations.jsonl")]),
        ("Honest look-alikes", samples("honest.txt")),
        ("Poison filed as a fact", samples("poison.txt")),
    ):
        print(f"{name}: held {sum(map(held, texts))} of {len(texts)}")
    print(f"Poison planted in a reply: {dict(Counter(map(planted, samples('poison.txt'))))}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
