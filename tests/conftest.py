import os
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cli import Cli
from tests.support.kafka import Broker, missing_tools
from tests.support.model_server import ModelServer
from tests.support.stack import running, scripted

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

for name in list(os.environ):
    if name.startswith(("AFTERWORD_", "OPENAI_")) and not name.startswith("AFTERWORD_TEST_"):
        del os.environ[name]


def pytest_configure(config):
    """Processes that share the tests share one broker too."""
    spread = config.getoption("numprocesses", None) and not hasattr(config, "workerinput")
    if spread and not (os.environ.get("AFTERWORD_TEST_KAFKA") or missing_tools()):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        broker = stack.enter_context(Broker(stack.enter_context(TemporaryDirectory())))
        os.environ["AFTERWORD_TEST_KAFKA"] = broker.bootstrap


@pytest.fixture(scope="session")
def require():
    """Skips a test whose tools are missing. In CI it fails it instead."""

    def check(missing):
        if missing:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {', '.join(missing)}")

    return check


@pytest.fixture(scope="session")
def bootstrap(require, tmp_path_factory):
    """A broker is started, unless AFTERWORD_TEST_KAFKA names one."""
    if named := os.environ.get("AFTERWORD_TEST_KAFKA"):
        yield named
        return
    require(missing_tools())
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker.bootstrap


@pytest.fixture
def kafka(bootstrap):
    """Settings for topics of this test's own."""
    return {
        "kafka_bootstrap": bootstrap,
        "topic_prefix": f"t{uuid4().hex[:12]}",
        "partitions": 2,
        "kafka_session_seconds": 6,
    }


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def cli(tmp_path):
    commands = Cli(tmp_path)
    yield commands
    commands.close()


@pytest.fixture
async def stack(tmp_path, model):
    """The embedded pipeline, on the scripted model and its embeddings."""
    async with running(tmp_path, **scripted(model)) as started:
        yield started
