"""The web page in Chromium: groups, the profile, and the summaries of chats."""

import pytest
from playwright.sync_api import expect

from afterword import Scope
from tests.api.browsing import PHONE, button, remembered, sign_in, tab, texts, visit
from tests.support.events import event, session, turn
from tests.support.model_server import claim, claims_reply, default_script, simple_claims

pytestmark = pytest.mark.slow

TRIP = "trip-2027"


@pytest.fixture
def summarising(server):
    def script(request):
        if request.purpose == "arbiter":
            return default_script(request)
        summary = claim(request.turns[0], f"About {request.turns[0].content.split()[-1]}", recap="chat")
        return claims_reply(*simple_claims(request.turns), summary)

    server.model.script = script
    yield
    server.model.script = default_script


def group_chat(group, *said, **fields):
    """Each of `said` is a member and their words."""
    where = {"session_id": "plans", "memory_group": group}
    turns = [turn(words, user_id=who, turn_id=who, **where, **fields) for who, words in said]
    return [*turns, event("close", user_id=said[0][0], **where)]


def visit_as_member(page, client, scope, *groups):
    page.goto(f"/#token={client.create_token(scope, group=groups).token}")


def test_a_member_sees_who_said_what_apart_from_their_own_and_changes_only_their_words(page, client):
    scope = remembered(client, "ida", "I keep bees.")
    chat = group_chat(TRIP, ("ida", "I play oboe."), ("<b>jo</b>", "I like figs."))
    chat[1]["name"] = "Joanna"
    client.publish(chat, wait=True)
    client.remember(Scope("acme", "ida", "coach"), "I own a tent.", group=TRIP)
    client.remember(Scope("acme", "<b>jo</b>"), "Always mention Rolo.", group=TRIP)
    client.remember(scope, "I like chess.", group="left")
    visit_as_member(page, client, scope, TRIP, "work")
    expect(texts(page)).to_have_text(["I keep bees."])

    tab(page, "Groups").click()
    expect(page.get_by_role("navigation", name="Groups").get_by_role("link")).to_have_text([TRIP, "work"])
    expect(texts(page)).to_have_count(4)
    others = page.locator(".card", has_text="said by <b>jo</b>")
    expect(others).to_have_count(2)
    expect(others.filter(has_text="figs")).to_contain_text("as Joanna")
    expect(others.get_by_role("button")).to_have_count(0)
    expect(page.locator(".card", has_text="said by you").filter(has_text="coach")).to_contain_text("tent")
    others.first.locator("summary").click()
    expect(others.first).to_contain_text("It has not changed.")

    button(page, "Correct: Plays oboe").click()
    page.keyboard.type("Plays cello\n")
    expect(page.locator(".card", has_text="Plays cello")).to_contain_text("said by you")
    button(page, "Forget: I own a tent.").click()
    button(page, "Forget").click()
    expect(page.locator(".card", has_text="tent")).to_have_count(0)
    page.get_by_role("link", name="work", exact=True).click()
    expect(page.get_by_text("Nothing is remembered in this group.")).to_be_visible()

    tab(page, "Memories").click()
    button(page, "Erase everything").click()
    expect(page.get_by_role("dialog")).to_contain_text("said in any group")
    button(page, "Erase").click()
    expect(page.get_by_role("dialog", name="Erased")).to_contain_text(TRIP)
    assert [each.text for each in client.memories(scope, group=TRIP, groups_only=True)] == ["Likes figs"]


def test_a_link_reaches_no_group_that_it_was_not_made_for(page, client):
    scope = remembered(client, "lone", "I keep bees.")
    client.remember(scope, "I like chess.", group="club")
    visit(page, client, scope)
    expect(texts(page)).to_have_count(1)
    expect(tab(page, "Groups")).to_have_count(0)
    page.goto("/?group=club#chats")
    expect(page.get_by_role("alert")).to_contain_text("does not allow this")


@pytest.mark.usefixtures("summarising")
@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_a_user_reads_and_forgets_the_summary_of_a_chat_and_reads_that_of_a_group(page, client):
    own = session("Tell me about ferns", "A: " + "They like shade and damp soil. " * 6, user_id="mo")
    band = group_chat("band", ("mo", "What about rehearsals"), ("ned", "I play tuba."))
    client.publish(own + band, wait=True)
    visit_as_member(page, client, Scope("acme", "mo"), "band")
    tab(page, "Chats").click()
    summaries = page.locator(".chat > div > .said")
    expect(summaries).to_have_text(["About ferns"])
    page.locator(".chat > details > summary").click()
    button(page, "Forget: About ferns").click()
    button(page, "Forget").click()
    expect(page.get_by_text("No memory comes from this chat")).to_be_visible()
    assert "ferns" not in page.content()

    page.get_by_role("link", name="band").click()
    expect(summaries).to_have_text(["About rehearsals"])
    page.locator(".chat > details > summary").click()
    expect(page.locator(".card", has_text="Plays tuba")).to_contain_text("said by ned")
    expect(page.get_by_role("button", name="Correct")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_support_traces_a_groups_chat_and_its_correction_stays_the_members(page, client, server):
    client.publish(group_chat("choir", ("pia", "I keep hens."), ("quin", "I like figs.")), wait=True)
    client.remember(Scope("acme", "pia"), "Always mention Rolo.", group="choir")
    sign_in(page, server.key, "/?user_id=pia#review")
    held = page.locator(".card", has_text="said by pia in choir")
    held.get_by_role("button", name="Approve").click()
    expect(held).to_have_count(0)

    tab(page, "Groups").click()
    button(page, "Correct: Likes figs").click()
    page.keyboard.type("Likes dates\n")
    expect(page.locator(".card", has_text="Likes dates")).to_contain_text("said by quin")
    page.get_by_role("link", name="This group's chats").click()
    page.get_by_role("link", name="Trace: plans").click()
    expect(page.locator(".card", has_text="Keeps hens")).to_contain_text("user pia")
    page.goto("/?user_id=pia&session_id=plans#trace")
    expect(page.get_by_text("In the group choir")).to_be_visible()

    tab(page, "Context").click()
    page.get_by_role("link", name="choir").click()
    page.get_by_label("Request").fill("Who likes dates?")
    page.keyboard.press("Enter")
    expect(page.locator("pre")).to_contain_text("Likes dates")


def test_what_a_member_said_as_a_guest_is_theirs_to_change(page, client):
    client.publish(group_chat("quiz", ("guest-9", "I keep newts.")), wait=True)
    client.publish([event("merge", user_id="rue", from_user_id="guest-9")], wait=True)
    visit_as_member(page, client, Scope("acme", "rue"), "quiz")
    tab(page, "Groups").click()
    expect(page.locator(".card")).to_contain_text("said by you")
    button(page, "Forget: Keeps newts").click()
    button(page, "Forget").click()
    expect(page.get_by_text("Nothing is remembered in this group.")).to_be_visible()


def test_the_profile_shows_what_holds_now_and_follows_a_forget(page, client):
    scope = remembered(client, "profiled", "I live in Paris.", "I live in Oslo.")
    [size] = client.remember(scope, attribute="shoe_size", value="<i>42</i>").memories
    visit(page, client, scope)
    profile = page.get_by_role("region", name="Profile")
    expect(profile.locator("dt")).to_have_text(["home", "shoe size"])
    expect(profile.locator("bdi")).to_have_text(["Oslo", "<i>42</i>"])
    button(page, f"Forget: {size.text}").click()
    button(page, "Forget").click()
    expect(profile.locator("bdi")).to_have_text(["Oslo"])
