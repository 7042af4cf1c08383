"""The web page in Chromium, when answers are late, fail or are refused."""

import re

import pytest
from playwright.sync_api import expect

from tests.api.browsing import button, remembered, sign_in, texts, visit

pytestmark = pytest.mark.slow

LIST = "**/v1/memories?*"


def held(page, pattern):
    """Keeps the next such request back. Returns a function that lets it go, and waits for the page to take it in."""
    routes = []
    page.route(pattern, lambda route: routes.append(route), times=1)

    def release():
        with page.expect_event("requestfinished", lambda request: request == routes[0].request):
            routes[0].continue_()
        page.evaluate("fetch('healthz').then(() => new Promise(requestAnimationFrame))")

    return release


def test_a_late_answer_shows_neither_under_another_name_nor_after_signing_out(page, client, server):
    remembered(client, "slow", "I have a sister called Zora.")
    remembered(client, "quick", "I keep bees.")
    sign_in(page, server.key, "/?user_id=slow")
    expect(texts(page)).to_have_count(1)

    release = held(page, "**/v1/pages/*")
    with page.expect_request("**/v1/pages/*"):
        page.get_by_role("link", name="Pages").click()
    expect(page.get_by_text("Loading…")).to_be_visible()
    button(page, "Switch").click()
    page.get_by_label("User").fill("quick")
    page.keyboard.press("Enter")
    expect(texts(page)).to_have_text(["I keep bees."])
    release()
    assert "Zora" not in page.content() and "quick" in page.get_by_role("banner").inner_text()

    release = held(page, LIST)
    with page.expect_request(LIST):
        page.reload()
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    release()
    assert "bees" not in page.content()


def test_a_question_does_not_outlive_the_screen_that_asked_it(page, client):
    visit(page, client, remembered(client, "wary", "I keep bees."))
    page.get_by_role("link", name="Pages").click()
    page.get_by_role("link", name="Memories", exact=True).click()
    button(page, "Erase everything").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_forget_asks_again_if_more_would_go_than_it_showed(page, client):
    scope = remembered(client, "dawdler", "I keep bees.")
    visit(page, client, scope)
    going = page.get_by_role("list", name="Will be forgotten").locator(".said")
    button(page, "Forget: I keep bees.").click()
    expect(going).to_have_text(["I keep bees."])
    client.correct(scope, client.memories(scope)[0].id, "I keep wasps.")
    button(page, "Forget").click()
    expect(going).to_have_text(["I keep wasps.", "I keep bees."])
    assert len(client.export(scope).memories) == 2
    button(page, "Forget").click()
    expect(page.get_by_text("Nothing is remembered.")).to_be_visible()


def test_a_link_that_ends_while_it_is_open_clears_the_screen_and_says_what_to_do(page, client):
    scope = remembered(client, "brief", "I keep bees.")
    page.clock.install()
    visit(page, client, scope)
    expect(texts(page)).to_have_count(1)
    page.route("**/v1/me?*", lambda route: route.continue_(headers={"authorization": "Bearer ended"}))
    page.clock.fast_forward(5000)
    expect(page.get_by_role("heading", name="This link has expired")).to_be_visible()
    assert "bees" not in page.content() and "brief" not in page.content()

    page.goto("about:blank")
    page.goto("/#token=ended")
    expect(page.get_by_text("Go back to the app that sent you here")).to_be_visible()
    expect(page.get_by_label("Key or token")).to_be_hidden()


def test_a_failure_is_told_in_plain_words_and_can_be_tried_again(page, client):
    scope = remembered(client, "unlucky", "I keep bees.")
    page.route(LIST, lambda route: route.abort(), times=1)
    visit(page, client, scope)
    expect(page.get_by_role("alert")).to_contain_text("The server did not answer")
    button(page, "Try again").click()
    expect(texts(page)).to_have_count(1)

    page.get_by_label("Something to remember").fill("   ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("blank")
    page.route(LIST, lambda route: route.fulfill(status=503, body="<html>"), times=1)
    page.get_by_label("Something to remember").fill("I play squash.")
    page.keyboard.press("Enter")
    button(page, "Try again").click()
    expect(texts(page)).to_have_count(2)


def test_trying_again_after_a_lost_answer_finds_the_work_done(page, client):
    lost = set()

    def lose_the_first_answer(route):
        if route.request.method == "GET" or route.request.url in lost:
            return route.continue_()
        lost.add(route.request.url)
        route.fetch()
        return route.abort()

    visit(page, client, remembered(client, "patchy", "I keep bees.", "I play squash."))
    page.route(re.compile("/v1/memories"), lose_the_first_answer)
    for name in ("Forget: I keep bees.", "Forget", "Try again"):
        button(page, name).click()
    expect(texts(page)).to_have_text(["I play squash."])
    expect(page.locator(".notice.failed")).to_have_count(0)

    button(page, "Correct: I play squash.").click()
    page.keyboard.type("I play padel.\n")
    button(page, "Try again").click()
    expect(page.get_by_role("status")).to_have_text("Corrected.")
    expect(texts(page)).to_have_text(["I play padel.", "I play squash."])

    for name in ("Erase everything", "Erase", "Try again"):
        button(page, name).click()
    expect(page.get_by_role("dialog", name="Erased")).to_contain_text("All memories of patchy were erased")


def test_a_wrong_id_or_anothers_link_never_looks_like_an_empty_user(page, client, server):
    remembered(client, "marguerite", "I keep bees.")
    sign_in(page, server.key, "/?user_id=margeurite")
    expect(page.get_by_role("heading", name="No such user")).to_be_visible()
    page.get_by_role("link", name="marguerite").click()
    expect(texts(page)).to_have_count(1)

    button(page, "Switch").click()
    page.get_by_label("User").fill("GUERI")
    expect(page.locator("#users option")).to_have_attribute("value", "marguerite")
    page.get_by_label("User").fill("marguerite ")
    page.keyboard.press("Enter")
    expect(texts(page)).to_have_count(1)

    page.goto("/?tenant_id=globex&user_id=marguerite")
    expect(page.get_by_role("heading", name="This link is for another tenant")).to_be_visible()
    assert "bees" not in page.content()


def test_the_receipt_shows_and_the_memories_go_even_if_the_list_cannot_be_read_again(page, client):
    visit(page, client, remembered(client, "leaver", "I keep bees."))
    expect(texts(page)).to_have_count(1)
    page.route(LIST, lambda route: route.abort() if route.request.method == "GET" else route.continue_())
    button(page, "Erase everything").click()
    button(page, "Erase").click()
    expect(page.get_by_role("dialog", name="Erased")).to_contain_text("1 memory of leaver was erased on")
    assert "bees" not in page.content()
