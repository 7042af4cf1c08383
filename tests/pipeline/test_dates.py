"""Event dates, expiry and retention."""

from datetime import UTC, datetime, timedelta

import pytest

from afterword.times import DAY, to_us, wall_clock
from tests.pipeline.scripts import answering, fact, statuses
from tests.support.events import event, session
from tests.support.stack import running, scripted


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days)).isoformat()


async def test_a_past_home_gets_no_invented_date_and_is_not_the_present_one(stack, model):
    past = fact("Lived in Tartu", "home", "Tartu", date="2024-01-15")
    model.script = answering({"I once lived in Tartu.": past})
    await stack.feed(session("I live in Riga.", "I once lived in Tartu.", at="2026-03-02T09:00:00Z"))
    riga, tartu = await stack.memories()
    assert (riga.attribute, tartu.attribute) == ("home", "former_home")
    assert (tartu.text, tartu.happened_on) == ("Lived in Tartu", None)
    assert tartu.valid_from == datetime.fromisoformat("2026-03-02T09:00:01Z")


async def test_relative_dates_follow_the_turns_own_time_and_zone(stack, model):
    flies, ran = "I fly to Oslo tomorrow.", "I ran a marathon yesterday."
    model.script = answering({flies: fact("Flies to Oslo"), ran: fact("Ran a marathon", kind="episode")})
    await stack.feed(session(flies, ran, at="2024-03-01T23:00:00-10:00"))
    trip, race = await stack.memories(all=True)
    assert (trip.status, trip.happened_on) == ("expired", "2024-03-02")
    assert trip.expires_at == datetime.fromisoformat("2024-03-03T00:00:00-10:00")
    assert (race.status, race.happened_on, race.expires_at) == ("current", "2024-02-29", None)
    assert [each.text for each in await stack.search("Flies to Oslo")] in ([], ["Ran a marathon"])
    then = to_us(datetime.fromisoformat("2024-03-02T12:00:00Z"))
    assert (await stack.search("Flies to Oslo", as_of_us=then))[0].text == "Flies to Oslo"


@pytest.mark.parametrize(
    ("today", "said", "day"),
    [
        ("2026-10-06", "We went live on October 1 as planned, with 204 sensors in the end.", "2026-10-01"),
        ("2026-10-06", "Live on October 1 with 204 sensors.", "2026-10-01"),
        ("2026-01-04", "Live on December 30 with 204 sensors.", "2025-12-30"),
        ("2026-12-20", "Live on January 4 with 204 sensors.", "2027-01-04"),
        ("2026-10-06", "We go live on November 12 as agreed, with 204 sensors in the end.", "2026-11-12"),
        ("2026-10-06", "We will be live on September 1 with 204 sensors.", "2027-09-01"),
        ("2026-10-06", "We are going live on September 1 with 204 sensors.", "2027-09-01"),
    ],
)
async def test_a_day_with_no_year_is_the_nearest_unless_its_tense_says_otherwise(
    stack, model, today, said, day
):
    model.script = answering({said: fact("Live with " + said.partition("with ")[2].rstrip("."))})
    await stack.feed(session(said, at=f"{today}T09:00:00Z"))
    assert [each.happened_on for each in await stack.memories(all=True)] == [day]


async def test_a_stay_expires_and_leaves_the_home_alone(stack, model):
    stay = "I'm in Lisbon this week."
    model.script = answering({stay: fact("Is in Lisbon this week", "location", "Lisbon")})
    await stack.feed(session("I live in Paris.", stay, at=days_ago(10)))
    assert await statuses(stack) == {"Lives in Paris": "current", "Is in Lisbon this week": "expired"}


async def test_expired_memories_are_kept_for_the_tenants_retention_after_arriving(
    tmp_path, model, monkeypatch
):
    settings = scripted(model) | {"tenants": {"brief": {"expired_retention_days": 2}}}
    async with running(tmp_path, **settings) as stack:
        await stack.command(
            [
                event("remember", content=text, timestamp=days_ago(50), tenant_id=tenant)
                for text in ("I fly to Oslo tomorrow", "I keep bees")
                for tenant in ("acme", "brief")
            ]
        )
    monkeypatch.setattr("afterword_service.app.wiring.wall_clock", lambda: wall_clock() + 10 * DAY)
    async with running(tmp_path, **settings) as stack:
        await stack.until_status(lambda status: status.operations.get("expire") == 1)
        assert await statuses(stack) == {"I keep bees": "current", "I fly to Oslo tomorrow": "expired"}
        assert await statuses(stack, "u1", "brief") == {"I keep bees": "current"}
