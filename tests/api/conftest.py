import shutil

import pytest
from playwright.sync_api import sync_playwright

from afterword import Client
from tests.api.browsing import opened
from tests.api.rig import serving
from tests.support.cli import Cli
from tests.support.model_server import ModelServer
from tests.support.stack import scripted
from tests.support.waiting import free_port


@pytest.fixture
async def api(tmp_path, model):
    async with serving(tmp_path, model) as started:
        yield started


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """`afterword serve` as its own process, with `key` for the tenant acme."""
    with ModelServer() as model:
        cli, port = Cli(tmp_path_factory.mktemp("served"), **scripted(model)), free_port()
        try:
            key = cli.json("keys", "create", "--tenant", "acme")["key"]
            metrics_port = free_port()
            process = cli.start("serve", "--port", port, "--metrics-port", metrics_port, port=port).ready()
            process.model = model
            process.metrics_url = f"http://127.0.0.1:{metrics_port}/metrics"
            process.cli, process.key, process.url = cli, key, f"http://127.0.0.1:{port}"
            yield process
            process.terminate()
            assert process.wait(60) == 0
            assert "Traceback" not in process.log.read_text()
        finally:
            cli.close()


@pytest.fixture
def client(server):
    with Client(server.url, server.key) as connected:
        yield connected


@pytest.fixture(scope="module")
def browser(require):
    """Playwright keeps an event loop running, so it must end before a module of async tests."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require([] if path else ["chromium"])
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, server, request):
    """An indirect parameter gives options of the browser's context."""
    with opened(browser, server.url, **getattr(request, "param", {})) as fresh:
        yield fresh
