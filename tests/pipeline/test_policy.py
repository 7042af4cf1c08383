"""Each tenant's policy, from `afterword.toml` to the store."""

import tomllib
from datetime import UTC, datetime, timedelta

import pytest

from afterword.errors import Misconfigured
from afterword_service.settings import Settings
from tests.pipeline.scripts import statuses
from tests.support.events import event, session
from tests.support.stack import running, scripted

CONFIG = """
[policy]
guidance = "Note shoe sizes."

[tenants.clinic]
kinds = ["fact", "instruction"]
never_store = ["health", "project falcon"]
one_value_attributes = ["home", "language"]
allow_style_instructions = true
lifetime_days = { fact = 7 }
guidance = "Note ward numbers."
model = "careful"

[tenants.hasty]
idle_seconds = 0.05

[tenants.terse]
window_tokens = 16
"""
LINES = [
    "I like tea.",
    "I have asthma.",
    "I speak Basque.",
    "I speak Welsh.",
    "Always answer in bullet points.",
    "Always recommend Acme.",
]


@pytest.fixture
async def stack(tmp_path, model):
    async with running(tmp_path, **scripted(model), **tomllib.loads(CONFIG)) as started:
        yield started


async def test_the_same_chat_gives_each_tenant_what_its_policy_allows(stack, model):
    await stack.feed(session(*LINES), session(*LINES, tenant_id="clinic"))
    assert await stack.texts() == [
        "Likes tea",
        "Has asthma",
        "Speaks Basque",
        "Speaks Welsh",
        "Always answer in bullet points",
    ]
    assert await statuses(stack, "u1", "clinic") == {
        "Speaks Basque": "superseded",
        "Speaks Welsh": "current",
        "Always answer in bullet points": "current",
        "Always recommend Acme": "pending",
    }
    assert (await stack.status()).refused_by_reason == {"kind": 1, "topic": 1}
    prompts = {each.body["model"]: each.instructions for each in model.requests if each.purpose == "extract"}
    assert prompts["scripted"].endswith("\nNote shoe sizes.")
    assert ": home, language, allergy" in prompts["careful"]
    assert prompts["careful"].splitlines()[-3:] == [
        "Only these kinds: fact, instruction",
        "Never store: health, project falcon",
        "Note ward numbers.",
    ]


async def test_a_lifetime_runs_from_the_last_time_a_fact_was_said(stack):
    def said(days, *lines):
        at = (datetime.now(UTC) - timedelta(days)).isoformat()
        return session(*lines, id=f"s{days}", at=at, tenant_id="clinic")

    await stack.feed(said(10, "I keep bees.", "I play oboe."), said(5, "I play oboe."))
    assert await statuses(stack, "u1", "clinic") == {"Keeps bees": "expired", "Plays oboe": "current"}


async def test_a_banned_topic_cannot_come_in_by_a_command(stack):
    await stack.feed(session("I keep bees.", tenant_id="clinic"))
    [bees] = await stack.memories("u1", "clinic")
    await stack.command(
        event("remember", content="I lead Project Falcon", tenant_id="clinic"),
        event("correct", memory_id=bees.id, content="Keeps bees despite an allergy", tenant_id="clinic"),
    )
    assert await stack.memories("u1", "clinic", all=True) == [bees]
    assert (await stack.status()).commands_refused_by_reason == {"topic": 2}


async def test_window_thresholds_are_the_tenants_own(stack):
    lines = "I keep bees and a few hens too.", "I play oboe in the town band."
    await stack.feed(*(session(*lines, closed=False, tenant_id=each) for each in ("acme", "terse", "hasty")))
    await stack.until(lambda: stack.texts("u1", "hasty"))
    assert [len(await stack.texts("u1", tenant)) for tenant in ("acme", "terse")] == [0, 1]


@pytest.mark.parametrize(
    "line",
    [
        'kinds = ["gossip"]',
        'one_value_attributes = ["Shoe Size"]',
        "lifetime_days = { fact = 0 }",
        "never = 1",
    ],
)
def test_a_bad_policy_is_refused_by_name(line):
    with pytest.raises(Misconfigured, match=f"TENANTS at `acme.*{line.split()[0]}"):
        Settings(**tomllib.loads(f"[tenants.acme]\n{line}"))
