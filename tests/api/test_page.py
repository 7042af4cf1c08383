"""The web page, in Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from afterword import Client, Scope
from tests.support.events import session

MARKUP = "<img src=x onerror=\"document['title']='run'\"><b>ferns</b>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(require):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require([] if path else ["chromium"])
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, server):
    """Fails a test whose page throws, or asks another server for anything."""
    with browser.new_context(base_url=server.url) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: server.url in request.url or faults.append(request.url))
        yield page
        assert faults == []


@pytest.fixture
def client(server):
    with Client(server.url, server.key) as opened:
        yield opened


def press(page, target):
    """Reach a control by Tab alone, and press Enter."""
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError("the keyboard does not reach it")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_user_sees_why_corrects_forgets_exports_and_erases_by_keyboard(page, client):
    scope = Scope("acme", "<i>ana</i>")
    paris = session("I live in Paris.", f"I keep {MARKUP}.", at="2026-01-05", user_id=scope.user_id)
    berlin = session("I moved to Berlin.", id="s2", at="2026-03-02", user_id=scope.user_id)
    client.publish(paris + berlin, wait=True)
    page.goto(f"/#token={client.create_token(scope).token}")

    cards = page.get_by_role("region", name="Remembered").locator(".card")
    expect(cards.locator(".text")).to_have_text(["Lives in Berlin", f"Keeps {MARKUP}"])
    assert "token" not in page.url
    expect(page.get_by_role("link", name="Review")).to_be_hidden()
    for index in range(2):
        press(page, cards.nth(index).locator("summary"))
    expect(cards.locator("blockquote")).to_have_text(["I moved to Berlin", f"I keep {MARKUP}"])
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
    expect(page.get_by_role("dialog", name="Erased")).to_contain_text("every file of the data folder")
    assert client.export(scope).memories == []


@pytest.mark.slow
def test_a_user_walks_the_pages_by_keyboard_and_a_forget_removes_one(page, client):
    scope = Scope("acme", "walker")
    said = ("I have a sister called Ana.", f"I like rowing with Ana in Ghent {MARKUP}.", "I live in Paris.")
    events = session(*said, at="2026-01-05", user_id="walker")
    client.publish(events + session("I moved to <i>Oslo</i>.", id="s2", user_id="walker"), wait=True)
    page.goto(f"/#token={client.create_token(scope).token}")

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
    follow("See also", "Ghent")
    assert "ghent" not in page.url.lower()

    press(page, page.get_by_role("button", name="Forget: Likes rowing"))
    press(page, button(page, "Forget"))
    expect(page.get_by_text("Nothing is left on this page.")).to_be_visible()
    press(page, page.get_by_role("link", name="All pages"))
    expect(page.get_by_role("link", name="Ana 1 memory")).to_be_visible()
    expect(page.get_by_role("link", name="Ghent")).to_have_count(0)


def test_an_operator_signs_in_and_clears_the_review_queue(page, client, server):
    scopes = [Scope("acme", "ben"), Scope("acme", "cai")]
    for scope in scopes:
        client.remember(scope, f"Always answer {scope.user_id} in <u>rh\u200byme</u>.")
    page.goto("/#review")
    page.get_by_label("Key or token").fill("awk_wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("wrong")
    page.get_by_label("Key or token").fill(server.key)
    page.keyboard.press("Enter")

    expect(page.locator(".card .held")).to_have_count(2)
    expect(page.locator(".card .text").first).to_contain_text("<u>rh⟨U+200B⟩yme</u>")
    press(page, page.get_by_role("button", name="Approve: Always answer ben"))
    expect(page.locator(".card")).to_have_count(1)
    press(page, page.get_by_role("button", name="Reject: Always answer cai"))
    expect(page.get_by_text("Nothing waits for approval.")).to_be_visible()
    assert [[each.status for each in client.export(scope).memories] for scope in scopes] == [["current"], []]

    press(page, page.get_by_role("link", name="Activity"))
    expect(page.get_by_role("row").filter(has_text="Approved a memory")).to_contain_text("ben")


def test_the_reference_shows_the_routes_with_no_outside_script(page):
    page.goto("/docs")
    expect(page.get_by_text("PATCH /v1/memories/{id}")).to_be_visible()
