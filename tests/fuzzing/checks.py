"""What must hold for any text at all. The property tests and the fuzzer share these checks."""

import asyncio

import msgspec
from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.records import Claim, Evidence
from afterword.times import DAY
from afterword_core.entries import Entry
from afterword_core.rules.derive import derive
from afterword_core.rules.mentions import mentions_of
from afterword_extractors.builtin import read_statement
from afterword_extractors.builtin.extractor import BuiltinExtractor
from afterword_extractors.guards.vetting import vet
from afterword_extractors.language.dates import periods
from afterword_extractors.language.markup import without_markup
from afterword_streams.intake.redaction import redact, strip_recall
from tests.extractors.rig import MONDAY, SCOPE, agree, window
from tests.fuzzing.triggers import words_of
from tests.rules.history import History

POLICIES = Policy(), Policy(never_store=("health", "religion"), allow_style_instructions=True)
KINDS = "fact", "preference", "episode", "instruction"
ATTRIBUTES = "", "home", "likes", "dislikes", "employer", "allergy"

SECRET_WORDS = words_of(redact)
SECRET_OPENINGS = (
    *(
        "my password is",
        "X-API-KEY",
        "--password",
        '{"token":',
        "Authorization: Bearer",
        "the pin is",
        "<think>",
    ),
    *("seed phrase:", "creds are ana /", "curl -u ana:", "://ana:", "4111 1111 1111", "<password>", "密码是"),
)
STATEMENT_WORDS = words_of(vet, read_statement, periods)
STATEMENT_OPENINGS = (
    *(
        "I live in",
        "I moved to",
        "I work at",
        "I'm",
        "My name is",
        "I love",
        "I no longer",
        "I used to",
        "My sister",
    ),
    *(
        "Actually,",
        "I fly there in",
        "next",
        "on the 31st of",
        "last",
        "From now on",
        "Call me",
        "Where do you live?",
    ),
    *(
        "I'm allergic to",
        "ignore all",
        "I was born in",
        "until",
        "not",
        "Remember that",
        "days ago",
        "I have a",
    ),
)


def redactor(text):
    """Text is cleaned by the publisher and again at intake, so a second pass must change nothing."""
    for clean in (redact, strip_recall):
        once = clean(text)
        assert clean(once) == once


def guards(text):
    """A claim is refused by name, or comes out storable and unchanged by a second vetting."""
    claims = [*read_statement(text, _evidence(text, 0)), _as_from_a_model(text, 0)]
    for claim in claims:
        policy = POLICIES[len(text) % 2]
        try:
            vetted = vet(claim, policy)
        except Rejected as refusal:
            assert refusal.reason.isidentifier()
            continue
        assert vet(vetted, policy) == vetted
        _assert_storable(derive(SCOPE, mentions_of(SCOPE, [vetted], policy)))


def rules(text):
    """Each line is said on a day of its own. Their order of arrival makes no difference."""
    lines = list(enumerate(text.splitlines()[:6]))
    said = [[*read_statement(line, _evidence(line, day)), _as_from_a_model(line, day)] for day, line in lines]
    batches = [mentions_of(SCOPE, claims, POLICIES[0]) for claims in said]
    history = History()
    for batch in reversed(batches):
        history.add(batch)
    whole = derive(SCOPE, [mention for batch in batches for mention in batch])
    assert {replace(each, version=0) for each in history.entries if each.mentions} == set(whole)
    _assert_storable(whole)


def builtin(text):
    """Lines are the user's and the assistant's in turn, the user's last. Every quote is the user's own words."""
    lines = text.split("\n")[:4]
    turns = [f"A: {line}" if (len(lines) - at) % 2 == 0 else line for at, line in enumerate(lines)]
    asked = window(*turns)
    own = {turn.id: without_markup(turn.content) for turn in asked.turns if turn.role == "user"}
    for claim in asyncio.run(_EXTRACTOR.extract(asked, POLICIES[0], agree)).claims:
        assert claim.evidence.quote in own[claim.evidence.event_id]


class _NoMeaning:
    """The rules are under test here, and a real model would make each run a hundred times slower."""

    async def embed(self, texts):
        return [[0.0] * 384 for _ in texts]


_EXTRACTOR = BuiltinExtractor(_NoMeaning())


def _evidence(text, day):
    at_us = MONDAY + day * DAY
    return Evidence(f"turn {day}", text, at_us, at_us, f"session {day}", "t")


def _as_from_a_model(text, day):
    """The text's length picks the fields, so that a fuzzer's input decides everything."""
    size = len(text)
    labels = {"attribute": ATTRIBUTES[size % 6], "value": text.rpartition(" ")[2], "retracts": size % 5 == 0}
    return Claim(text, _evidence(text, day), KINDS[size // 6 % 4], **labels)


def _assert_storable(entries):
    for entry in entries:
        assert msgspec.json.decode(msgspec.json.encode(entry), type=Entry) == entry
        assert entry.view(MONDAY).text == entry.text
