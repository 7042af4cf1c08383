"""The web page in Chromium: what support is told when something is amiss."""

import json

import pytest
from playwright.sync_api import expect

from afterword import Client, Scope
from tests.api.browsing import button, opened, texts
from tests.support.cli import Cli
from tests.support.events import event, session, turn
from tests.support.model_server import ModelServer, embeddings_reply, error_reply
from tests.support.stack import scripted
from tests.support.waiting import free_port, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """The client of a server with no keys, where only a tenant that is given a model has one."""
    with ModelServer() as model:
        settings = {name: value for name, value in scripted(model).items() if name != "model"}
        cli, port = Cli(tmp_path_factory.mktemp("desk"), **settings), free_port()
        try:
            cli.start("serve", "--port", port, port=port).ready()
            with Client(f"http://127.0.0.1:{port}") as client:
                client.url, client.model, client.cli = f"http://127.0.0.1:{port}", model, cli
                yield client
        finally:
            cli.close()


@pytest.fixture
def page(browser, desk):
    with opened(browser, desk.url) as fresh:
        yield fresh


def set_policy(page, tenant_id, **fields):
    assert page.request.patch(f"/v1/policy?tenant_id={tenant_id}", data={"set": fields}).ok


def figure(page, label):
    return page.locator(".figure", has=page.get_by_text(label, exact=True))


def test_french_a_password_and_off_the_record_each_have_their_reason(page, desk):
    said = (
        "J'habite à Lyon.",
        "My password is hunter2!x9",
        "Off the record, I have a cat.",
        "What time is it?",
    )
    desk.publish(session(*said), wait=True)
    page.goto("/?tenant_id=acme&user_id=u1#chats")
    page.get_by_role("link", name="Trace: s1").click()
    expect(page.get_by_role("region", name="Turns").locator(".explained")).to_contain_text(
        ["only English", "redacted", "not be remembered", "nothing in it"]
    )


def test_forgotten_rejected_and_expired_each_have_their_phrase(page, desk):
    set_policy(page, "ends", model="scripted", lifetime_days={"preference": 1})
    said, scope = ("I keep bees.", "Always mention Rolo.", "I like tea."), Scope("ends", "u1")
    desk.publish(session(*said, at="2026-01-05", tenant_id="ends"), wait=True)
    ids = {each.text: each.id for each in desk.export(scope).memories}
    desk.forget(scope, ids["Keeps bees"])
    desk.reject(scope, ids["Always mention Rolo"])
    page.goto("/?tenant_id=ends&user_id=u1&session_id=s1#trace")
    expect(page.locator(".sources .meta")).to_contain_text(["forgotten on request", "rejected", "expired"])


def test_usage_shows_turns_that_wait_for_the_embedder(page, desk):
    desk.model.embedding_script = lambda request: error_reply(503)
    try:
        desk.publish(session("I live in Paris.", tenant_id="stuck"))
        wait_for(lambda: desk.status("stuck").waiting_on)
        page.goto("/?tenant_id=stuck#usage")
        expect(page.locator(".alarm")).to_contain_text("embed")
        expect(figure(page, "Waiting").locator(".value")).to_have_text("1")
        expect(figure(page, "Extracted").locator(".value")).to_have_text("0")
    finally:
        desk.model.embedding_script = embeddings_reply
    wait_for(lambda: not desk.status("stuck").waiting and not desk.status("stuck").waiting_on)
    button(page, "Refresh").click()
    expect(figure(page, "Extracted").locator(".value")).to_have_text("1")
    expect(page.locator(".alarm")).to_have_count(0)


def test_usage_shows_a_rejected_turn_an_unknown_price_and_a_spent_budget(page, desk):
    set_policy(page, "lavish", model="scripted", daily_tokens=10)
    desk.publish(session("I keep bees.", *["Hello."] * 9, tenant_id="lavish"), wait=True)
    desk.cli.run("publish", "-", input=json.dumps(turn("Hi.", tenant_id="lavish", session_id=None)), code=1)
    page.goto("/?tenant_id=lavish#usage")
    expect(figure(page, "Dead-lettered").locator(".value")).to_have_text("1")
    expect(figure(page, "Spend").locator(".value")).to_have_text("Unknown")
    expect(figure(page, "Write amplification")).to_contain_text("0.11 store write for 10 turns received")
    expect(page.locator(".alarm")).to_contain_text("budget is used up")
    expect(figure(page, "Tokens").locator("meter.spent")).to_be_visible()
    expect(page.get_by_role("region", name="By day").get_by_role("cell")).to_contain_text(
        ["Unknown", "1 for 10 turns", "close: 10 turns"]
    )


def test_suggestions_reach_every_user_and_a_mistyped_tenant_is_told(page, desk):
    ids = [f"member{number:03}" for number in range(105)]
    desk.publish(
        [event("remember", tenant_id="big", user_id=id, content="I am vegan.") for id in ids], wait=True
    )
    page.goto("/?tenant_id=bgi&user_id=member104")
    expect(page.get_by_role("heading", name="No such tenant")).to_be_visible()
    page.get_by_label("Tenant").fill("big ")
    page.get_by_label("User").fill("r104")
    expect(page.locator("#users option")).to_have_attribute("value", "member104")
    page.get_by_label("User").fill("member104")
    page.keyboard.press("Enter")
    expect(texts(page)).to_have_text(["I am vegan."])
