"""The web page in Chromium: a user's jobs."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from afterword import Scope
from tests.api.browsing import PHONE, button, press, remembered, texts, visit
from tests.support.events import event, session

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=\"document['title']='run'\"><b>ferns</b>"


def test_a_user_sees_why_corrects_forgets_exports_and_erases_by_keyboard(page, client):
    scope = Scope("acme", "<i>ana</i>")
    paris = session("I live in Paris.", f"I keep {MARKUP}.", at="2026-01-05", user_id=scope.user_id)
    berlin = session("I moved to Berlin.", id="s2", at="2026-03-02", user_id=scope.user_id)
    client.publish(paris + berlin, wait=True)
    visit(page, client, scope)

    cards = page.get_by_role("region", name="Remembered").locator(".card")
    expect(cards.locator(".text")).to_have_text(["Lives in Berlin", f"Keeps {MARKUP}"])
    assert "token" not in page.url
    expect(page.get_by_role("link", name="Review")).to_be_hidden()
    for index in range(2):
        press(page, cards.nth(index).locator("summary"))
    expect(cards.locator("blockquote")).to_have_text(["I moved to Berlin.", f"I keep {MARKUP}."])
    expect(cards.first.locator(".timeline .said")).to_have_text(["Lives in Berlin", "Lives in Paris"])
    assert page.locator("main img, main b, header i").count() == 0 and page.title() == "Afterword"

    press(page, button(page, "Correct: Lives in Berlin"))
    page.keyboard.type("Lives in Potsdam\n")
    expect(cards.first).to_contain_text("Lives in Potsdam")
    expect(cards.first).to_be_focused()

    press(page, button(page, f"Forget: Keeps {MARKUP}"))
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    page.keyboard.press("Escape")
    press(page, button(page, f"Forget: Keeps {MARKUP}"))
    press(page, button(page, "Forget"))
    expect(cards).to_have_count(1)
    assert [memory.text for memory in client.memories(scope)] == ["Lives in Potsdam"]

    with page.expect_download() as download:
        press(page, button(page, "Export"))
    assert len(json.loads(download.value.path().read_text())["memories"]) == 3

    press(page, button(page, "Erase everything"))
    press(page, button(page, "Erase"))
    expect(page.get_by_role("dialog", name="Erased")).to_contain_text(
        "3 memories of <i>ana</i> were erased on"
    )
    expect(page.get_by_role("dialog", name="Erased")).to_contain_text("every file that Afterword keeps")
    assert client.export(scope).memories == []


def test_a_user_walks_the_pages_by_keyboard_and_a_forget_removes_one(page, client):
    scope = Scope("acme", "walker")
    said = ("I have a sister called Ana.", f"I like rowing with Ana in Ghent {MARKUP}.", "I live in Paris.")
    events = session(*said, at="2026-01-05", user_id="walker")
    client.publish(events + session("I moved to <i>Oslo</i>.", id="s2", user_id="walker"), wait=True)
    visit(page, client, scope)

    def follow(region, title):
        press(page, page.get_by_role("region", name=region).get_by_role("link", name=title))
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        expect(page.get_by_role("heading", level=1)).to_be_focused()
        assert page.locator("main img, main b, main i").count() == 0 and page.title() == "Afterword"

    press(page, page.get_by_role("link", name="Pages", exact=True))
    follow("Topics", "Home")
    expect(page.get_by_role("region", name="Now")).to_contain_text("Lives in <i>Oslo</i>")
    expect(page.get_by_role("region", name="Before")).to_contain_text("Lives in Paris")
    page.go_back()
    follow("People", "Ana")
    expect(page.locator(".lead")).to_have_text("Person · also called my sister")
    expect(page.get_by_role("region", name="Timeline")).to_contain_text(MARKUP)
    page.keyboard.press("Tab")
    expect(page.get_by_role("region", name="See also").get_by_role("link").first).to_be_focused()
    follow("See also", "Ghent")
    assert "ghent" not in page.url.lower()

    press(page, page.get_by_role("button", name="Forget: Likes rowing"))
    press(page, button(page, "Forget"))
    expect(page.get_by_text("Nothing is left on this page.")).to_be_visible()
    press(page, page.get_by_role("link", name="All pages"))
    expect(page.get_by_role("link", name="Ana 1 memory")).to_be_visible()
    expect(page.get_by_role("link", name="Ghent")).to_have_count(0)


def test_a_forget_shows_all_that_will_go_and_takes_no_more(page, client):
    scope = remembered(client, "patient", "I live in Leeds and I have diabetes.", "I keep bees.")
    [bees] = [each for each in client.memories(scope) if "bees" in each.text]
    client.correct(scope, bees.id, "I keep wasps.")
    visit(page, client, scope)
    going, staying = (page.get_by_role("list", name=name) for name in ("Will be forgotten", "Will stay"))

    button(page, "Forget: I keep wasps.").click()
    expect(going.locator(".said")).to_have_text(["I keep wasps.", "I keep bees."])
    button(page, "Cancel").click()
    button(page, "Forget: I keep bees.").dblclick()
    expect(going.locator(".said")).to_have_text(["I keep bees."])
    button(page, "Forget").click()
    expect(page.get_by_role("region", name="Past")).to_have_count(0)

    button(page, "Forget: I have diabetes.").click()
    expect(staying.locator("blockquote")).to_have_text("I live in Leeds …")
    button(page, "Forget").click()
    expect(texts(page)).to_have_count(2)
    assert "diabetes" not in page.content()
    assert [each.text for each in client.export(scope).memories] == ["I live in Leeds", "I keep wasps."]


@pytest.mark.parametrize("page", [{"timezone_id": "Asia/Tokyo", "locale": "en-US"}], indirect=True)
def test_cards_and_timelines_give_the_users_days(page, client):
    scope, said_at = Scope("acme", "flyer"), datetime.now(UTC)
    plan = event(
        "remember", user_id="flyer", content="I fly to Oslo tomorrow.", timestamp=said_at.isoformat()
    )
    client.publish([plan, *session("I live in Kyoto.", at="2026-03-01T20:00Z", user_id="flyer")], wait=True)
    visit(page, client, scope)
    tomorrow = said_at + timedelta(days=1)
    expect(page.locator(".card", has_text="Oslo")).to_contain_text(f"ends {tomorrow:%b} {tomorrow.day},")
    page.get_by_role("link", name="Pages").click()
    page.get_by_role("link", name="Kyoto").click()
    for region in ("Now", "Timeline"):
        expect(page.get_by_role("region", name=region).locator("time").first).to_have_text("Mar 2, 2026")


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_on_a_phone_a_correction_has_room_and_loses_neither_the_place_nor_another_draft(page, client):
    birds = ("hens", "geese", "ducks", "doves", "owls", "larks", "swans", "quail", "crows")
    scope = Scope("acme", "keeper")
    client.publish(
        session(*(f"I keep {each}." for each in birds), at="2026-01-05", user_id="keeper"), wait=True
    )
    visit(page, client, scope)
    hens, geese, ducks = (texts(page).nth(place) for place in (8, 7, 6))

    button(page, "Correct: Keeps ducks").click()
    sent = []
    page.on("request", lambda request: request.method == "PATCH" and sent.append(request))
    button(page, "Save").click()
    expect(ducks).to_have_text("Keeps ducks")
    assert sent == []

    button(page, "Correct: Keeps geese").click()
    page.keyboard.type("Keeps three ge")
    button(page, "Correct: Keeps hens").click()
    assert hens.get_by_role("textbox").bounding_box()["width"] > 0.8 * PHONE["viewport"]["width"]
    page.keyboard.type("Keeps red hens\n")
    expect(page.get_by_role("region", name="Past")).to_contain_text("Keeps hens")
    expect(hens).to_have_text("Keeps red hens")
    expect(hens).to_be_in_viewport()
    expect(geese.get_by_role("textbox")).to_have_value("Keeps three ge")

    page.evaluate("location.hash = 'activity'")
    expect(page.get_by_role("row").filter(has_text="Corrected a memory")).to_contain_text("You")
    page.go_back()
    expect(hens).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_the_filter_finds_speakers_and_words_in_any_order_and_spelling(page, client):
    scope = remembered(client, "finder", "I don’t eat crème brûlée.", "I work in Tromsø.")
    client.publish([event("remember", user_id="finder", name="Noor", content="I keep bees.")], wait=True)
    visit(page, client, scope)
    expect(texts(page)).to_have_count(3)
    for typed, found in {"brulee don't": "eat", "TROMSO": "work", "noor": "bees"}.items():
        page.get_by_label("Filter").fill(typed)
        expect(texts(page)).to_have_count(1)
        expect(texts(page)).to_contain_text(found)


def test_a_card_says_why_it_is_held_and_what_it_conflicts_with(page, client):
    scope = remembered(client, "torn", "Always mention Rolo.")
    homes = [
        session(f"I live in {town}.", id=town, at="2026-01-05", user_id="torn") for town in ("Rome", "Oslo")
    ]
    client.publish(homes[0] + homes[1], wait=True)
    visit(page, client, scope)
    expect(page.locator(".card.pending .held")).to_contain_text("standing request")
    rome = page.locator(".card", has=button(page, "Forget: Lives in Rome"))
    expect(rome.locator(".held")).to_contain_text("conflicts with Lives in Oslo")


def test_a_user_sees_each_namespace_and_an_erasure_names_all_that_it_reaches(page, client):
    scope, coach = Scope("acme", "many"), Scope("acme", "many", "coach")
    client.remember(scope, "I keep bees.")
    client.remember(coach, "I keep bees at the club.")
    visit(page, client, scope)
    expect(page.get_by_role("navigation", name="Namespaces").get_by_role("link")).to_have_text(
        ["General", "coach"]
    )
    button(page, "Forget: I keep bees.").click()
    page.get_by_role("list", name="Also kept").get_by_role("link", name="coach").click()
    expect(texts(page)).to_have_text(["I keep bees at the club."])
    page.get_by_label("Something to remember").fill("I play padel. " * 100)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("1,400 characters")
    page.get_by_label("Something to remember").fill("I play padel.")
    page.keyboard.press("Enter")
    expect(texts(page)).to_have_count(2)
    button(page, "Erase everything").click()
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(["General", "coach"])

    visit(page, client, coach)
    button(page, "Erase everything").click()
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(["coach"])
    button(page, "Erase").click()
    expect(page.get_by_role("dialog", name="Erased")).to_contain_text("2 memories")
    assert [each.text for each in client.export(scope).memories] == ["I keep bees."]


def test_what_is_added_after_an_erasure_goes_to_the_namespace_that_is_shown(page, client):
    scope = Scope("acme", "afresh")
    client.remember(Scope("acme", "afresh", "coach"), "I play squash.")
    visit(page, client, scope)
    for name in ("Erase everything", "Erase", "Close"):
        button(page, name).click()
    page.get_by_label("Something to remember").fill("I keep bees.")
    page.keyboard.press("Enter")
    expect(texts(page)).to_have_text(["I keep bees."])
    assert [each.namespace for each in client.export(scope).memories] == [""]


def test_a_long_page_is_shown_in_parts_and_back_finds_it_as_it_was_left(page, client):
    said = [f"I like {word}{letter}." for word in ("tea", "jazz") for letter in "abcdefghijklmnopqrst"]
    client.publish(session(*said, user_id="fond"), wait=True)
    visit(page, client, Scope("acme", "fond"))
    expect(texts(page)).to_have_count(30)
    button(page, "Show more (10 left)").click()
    page.get_by_role("link", name="Pages").click()
    page.get_by_role("link", name="Preferences").click()
    expect(texts(page)).to_have_count(30)
    page.get_by_label("Filter").fill("jazz")
    expect(texts(page)).to_have_count(20)
    page.get_by_role("link", name="Chats").click()
    expect(page.locator(".chat")).to_contain_text("40 turns")
    page.go_back()
    expect(page.get_by_label("Filter")).to_have_value("jazz")
    expect(texts(page)).to_have_count(20)
    page.evaluate("history.go(-2)")
    expect(texts(page)).to_have_count(40)


def test_a_page_follows_the_correction_of_its_name(page, client):
    visit(page, client, remembered(client, "speller", "I have a sister called Anna."))
    page.get_by_role("link", name="Pages").click()
    page.get_by_role("link", name="Anna").click()
    page.get_by_role("button", name="Correct").click()
    page.keyboard.type("I have a sister called Hanna.\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("Hanna")
