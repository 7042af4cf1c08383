"""The web page in Chromium: an operator's jobs, and the API's reference."""

import msgspec
import pytest
from playwright.sync_api import expect

from afterword import Client, Scope
from afterword.wire import Caller
from afterword_service.api.access import LOCAL
from tests.api.browsing import button, opened, press, remembered, sign_in, texts
from tests.support.events import session
from tests.support.stack import scripted
from tests.support.waiting import free_port

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tenant(server):
    """A client with a `key` for a tenant that has none of the other modules' memories."""
    key = server.cli.json("keys", "create", "--tenant", "globex")["key"]
    with Client(server.url, key) as client:
        client.key = key
        yield client


def test_an_operator_signs_in_and_clears_the_review_queue(page, tenant):
    scopes = [Scope("globex", "ben"), Scope("globex", "cai")]
    for scope in scopes:
        tenant.remember(scope, f"Always answer {scope.user_id} in <u>rh\u200byme</u>.")
    page.goto("/#review")
    page.get_by_label("Key or token").fill("awk_wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("wrong")
    page.get_by_label("Key or token").fill(tenant.key)
    page.keyboard.press("Enter")

    expect(page.locator(".card .held")).to_have_count(2)
    expect(page.locator(".card .text").first).to_contain_text("<u>rh⟨U+200B⟩yme</u>")
    press(page, page.get_by_role("button", name="Approve: Always answer ben"))
    expect(page.locator(".card")).to_have_count(1)
    press(page, page.get_by_role("button", name="Reject: Always answer cai"))
    expect(page.get_by_text("Nothing waits for approval.")).to_be_visible()
    assert [[each.status for each in tenant.export(scope).memories] for scope in scopes] == [["current"], []]

    press(page, page.get_by_role("link", name="Activity"))
    expect(page.get_by_role("row").filter(has_text="Approved a memory")).to_contain_text("ben")


def test_a_double_click_settles_one_card(page, tenant):
    scopes = [Scope("globex", f"twice{number}") for number in range(3)]
    for scope in scopes:
        tenant.remember(scope, "Always mention Rolo.")
    sign_in(page, tenant.key, "/#review")
    for left, verb in ((2, "Approve"), (1, "Reject")):
        box = page.get_by_role("button", name=verb).first.bounding_box()
        with page.expect_response(f"**/{verb.lower()}?*"):
            page.mouse.click(box["x"] + 9, box["y"] + 9)
        expect(page.locator(".card")).to_have_count(left)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        assert page.locator("[aria-busy]").count() == 0
    statuses = [[each.status for each in tenant.export(scope).memories] for scope in scopes]
    assert statuses == [["current"], [], ["pending"]]
    tenant.erase(scopes[-1])


def test_an_operator_follows_a_quote_to_its_trace_and_sees_the_block_and_the_usage(page, tenant):
    scope, ids = Scope("globex", "dee"), {"tenant_id": "globex", "user_id": "dee"}
    paris = session("I live in Paris.", at="2026-01-05", **ids)
    tenant.publish(paris + session("I moved to <b>Oslo</b>.", id="s2", **ids), wait=True)
    sign_in(page, tenant.key, "/?user_id=dee")

    page.get_by_text("Why, and history").first.click()
    page.get_by_role("main").get_by_role("link", name="Trace").first.click()
    turns = page.get_by_role("region", name="Turns")
    expect(turns).to_contain_text("Lives in <b>Oslo</b>")
    expect(turns).to_contain_text("Ended: Lives in Paris")
    expect(page.get_by_role("region", name="Windows")).to_contain_text("tokens")
    page.get_by_label("Session").fill("unknown")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No such turn")).to_be_visible()

    page.get_by_role("link", name="Context").click()
    page.get_by_label("Request").fill("Where do I live?")
    page.keyboard.press("Enter")
    expect(texts(page)).to_have_text(["Lives in <b>Oslo</b>", "Lives in Paris"])
    expect(page.locator(".card.superseded .text")).to_have_text(["Lives in Paris"])
    assert page.locator("pre").text_content() == tenant.context(scope, "Where do I live?").text
    page.get_by_role("link", name="Review").click()
    page.go_back()
    expect(page.get_by_label("Request")).to_have_value("Where do I live?")
    expect(texts(page)).to_have_count(2)

    page.get_by_role("link", name="Usage").click()
    ratio, tokens = tenant.status("globex").write_amplification, tenant.spend("globex").tokens
    for label, value in (("Write amplification", f"{round(ratio, 3):g}"), ("Tokens", f"{tokens:,}")):
        expect(page.locator(".figure", has_text=label).locator(".value")).to_have_text(value)
    expect(page.locator(".figure", has_text="Model bill").locator(".value")).to_have_text("Unknown")
    expect(page.get_by_role("banner")).to_contain_text("globex / all users")


@pytest.mark.parametrize("page", [{"timezone_id": "Asia/Tokyo", "locale": "en-US"}], indirect=True)
def test_support_finds_mondays_chat_in_a_namespace_with_no_memory_and_the_reason_for_each_turn(page, tenant):
    ids = {"tenant_id": "globex", "user_id": "eve"}
    said = "My password is hunter2!x9", "Off the record, I keep wasps.", "What time is it?"
    monday = session(*said, id="mon", at="2026-03-01T20:00Z", memory_namespace="shop", **ids)
    tenant.publish(monday + session("I keep bees.", id="tue", at="2026-03-03", **ids), wait=True)
    sign_in(page, tenant.key, "/?user_id=eve#chats")
    expect(page.get_by_role("heading", level=2)).to_have_text(
        ["Tuesday, March 3, 2026", "Monday, March 2, 2026"]
    )
    page.get_by_text("What was remembered").first.click()
    expect(texts(page)).to_have_text(["Keeps bees"])
    page.get_by_label("To", exact=True).fill("2026-03-02")
    expect(page.locator(".chat")).to_have_count(1)
    page.get_by_role("link", name="Trace: mon").click()
    expect(page.get_by_role("region", name="Turns").locator(".explained")).to_contain_text(
        ["redacted", "not be remembered", "nothing in it"]
    )
    page.go_back()
    expect(page.get_by_label("To", exact=True)).to_have_value("2026-03-02")


def test_a_key_that_manages_tenants_sees_a_tenants_spend_against_its_budget(page, server):
    key = server.cli.json("keys", "create", "--operator")["key"]
    headers, change = {"Authorization": f"Bearer {key}"}, {"set": {"daily_tokens": 5000, "paused": True}}
    assert page.request.patch("/v1/policy?tenant_id=initech", headers=headers, data=change).ok
    sign_in(page, key, "/")
    page.get_by_label("Tenant").fill("intech")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="No such tenant")).to_be_visible()
    page.get_by_label("Tenant").fill("initech ")
    page.keyboard.press("Enter")
    expect(page.locator(".alarm")).to_contain_text("paused")
    expect(page.locator(".figure", has_text="Tokens")).to_contain_text("of 5,000 a day")
    expect(page.locator(".figure", has_text="Write amplification")).to_contain_text("None yet")
    expect(page.get_by_role("navigation", name="Views").get_by_role("link")).to_have_text(["Usage"])


@pytest.mark.parametrize(
    ("caller", "tabs"),
    [
        (LOCAL, ["Memories", "Chats", "Groups", "Pages", "Context", "Trace", "Review", "Usage", "Activity"]),
        (
            Caller("key", "acme", namespace=""),
            ["Memories", "Chats", "Groups", "Pages", "Context", "Trace", "Review", "Activity"],
        ),
    ],
    ids=["a server with no keys", "a key of one namespace"],
)
def test_a_caller_is_offered_the_tabs_that_it_can_open(page, client, server, caller, tabs):
    remembered(client, "anyone", "I keep bees.")
    page.set_extra_http_headers({"Authorization": f"Bearer {server.key}"})
    page.route("**/v1/me?*", lambda route: route.fulfill(json=msgspec.to_builtins(caller)))
    page.goto("/?tenant_id=acme")
    page.get_by_label("User").fill("anyone")
    page.keyboard.press("Enter")
    expect(texts(page)).to_have_text(["I keep bees."])
    expect(page.get_by_role("navigation", name="Views").get_by_role("link")).to_have_text(tabs)


def test_the_reference_sends_its_example_with_a_key(page, server):
    page.goto("/docs")
    expect(page.get_by_text("Authorization: Bearer KEY")).to_be_visible()
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.get_by_label("auth-bearer-value").fill(server.key)
    page.get_by_label("Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).last.click()
    page.get_by_text("/v1/search", exact=True).click()
    with page.expect_response(lambda reply: "tenant_id=acme&user_id=u1" in reply.url) as sent:
        button(page, "Execute").click()
    assert sent.value.status == 200 and sent.value.request.post_data_json["query"] == "Where do I live?"


def test_on_kafka_a_trace_the_usage_and_a_receipt_are_shown(browser, cli, kafka, model):
    cli.settings, port = kafka | scripted(model), free_port()
    cli.start("worker").ready()
    cli.start("serve", "--port", port, port=port).ready()
    url = f"http://127.0.0.1:{port}"
    with Client(url) as client, opened(browser, url) as page:
        client.publish(session("I live in Paris.", "I keep bees."), wait=True)
        page.goto("/?tenant_id=acme&user_id=u1#chats")
        page.get_by_role("link", name="Trace: s1").click()
        expect(page.get_by_role("region", name="Turns")).to_contain_text("Keeps bees")
        page.get_by_role("link", name="Usage").click()
        expect(page.locator(".figure", has_text="Extracted").locator(".value")).to_have_text("2")
        expect(page.locator(".figure", has_text="Write amplification")).to_contain_text(
            "for 2 turns received"
        )
        page.get_by_role("link", name="Memories").click()
        button(page, "Forget: Keeps bees").click()
        button(page, "Forget").click()
        expect(texts(page)).to_have_text(["Lives in Paris"])
        button(page, "Erase everything").click()
        button(page, "Erase").click()
        receipt = page.get_by_role("dialog", name="Erased")
        expect(receipt).to_contain_text("1 memory of u1 was erased")
        expect(receipt.get_by_text("will be deleted by")).to_be_visible()
        assert kafka["topic_prefix"] not in receipt.inner_text()
        assert client.export(Scope("acme", "u1")).memories == []
