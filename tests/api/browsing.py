"""Using the web page as a person would."""

from contextlib import contextmanager

from playwright.sync_api import expect

from afterword import Scope

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True}

expect.set_options(timeout=30_000)


@contextmanager
def opened(browser, url, **options):
    """A page that fails its test if it throws, or asks another server for anything."""
    with browser.new_context(base_url=url, **options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: url in request.url or faults.append(request.url))
        yield page
        assert faults == []


def remembered(client, user_id, *statements):
    scope = Scope("acme", user_id)
    for statement in statements:
        client.remember(scope, statement)
    return scope


def visit(page, client, scope):
    page.goto(f"/#token={client.create_token(scope).token}")


def sign_in(page, key, address):
    page.goto(address)
    page.get_by_label("Key or token").fill(key)
    page.keyboard.press("Enter")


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


def texts(page):
    return page.locator(".card .text")


def tab(page, name):
    return page.get_by_role("navigation", name="Views").get_by_role("link", name=name)
