"""A broker set up as a rented one: tokens, short sessions, ACLs, 1 MiB messages and few topic settings."""

import asyncio
import re
import shutil
import subprocess
from pathlib import Path
from random import Random
from types import SimpleNamespace
from uuid import UUID, uuid4

import pytest
from aiokafka.admin import NewTopic
from aiokafka.protocol.admin import CreateAclsRequest
from structlog.testing import capture_logs

from afterword.errors import Misconfigured, Unavailable
from afterword_service.app.runtime import Runtime
from afterword_service.operations.doctor import examine
from afterword_service.operations.interfaces import kafka_needs
from afterword_service.operations.replay import Replayer
from afterword_service.settings import Settings
from afterword_streams.backends.kafka.connection import Connection
from afterword_streams.backends.kafka.log import KafkaLog
from afterword_streams.log.protocol import Outgoing
from tests.api.rig import ANA, serving
from tests.support.cli import ROOT
from tests.support.events import session
from tests.support.kafka import START, Broker, missing_tools
from tests.support.stack import running, scripted
from tests.support.token_server import AUDIENCE, SECRET, TokenServer
from tests.support.waiting import free_port, until

pytestmark = pytest.mark.slow

OAUTH = "org.apache.kafka.common.security.oauthbearer"
RESOURCES = {"topic": 2, "group": 3, "transactional-id": 5}
PATTERNS = {"literal": 3, "prefixed": 4}
OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Delete": 6, "Describe": 8, "DescribeConfigs": 10}
ALLOW = 3


@pytest.fixture(scope="module")
def rented(require, tmp_path_factory):
    require(missing_tools() + ["javac"] * (not shutil.which("javac")))
    folder, port = tmp_path_factory.mktemp("rented"), free_port()
    jars = subprocess.check_output([START, "--fetch"], text=True).strip()
    policy = Path(__file__).with_name("ServerlessPolicy.java")
    subprocess.run(["javac", "-proc:none", "-cp", f"{jars}/*", "-d", folder, policy], check=True)
    with TokenServer() as tokens:
        (keys := folder / "jwks.json").write_text(tokens.jwks)
        broker = Broker(folder)
        broker.environment = {
            "KAFKA_EXTRA_CLASSPATH": str(folder),
            "JAVA_TOOL_OPTIONS": f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}",
        }
        broker.properties = f"""
listeners=PLAINTEXT://{broker.bootstrap},CONTROLLER://127.0.0.1:{broker.controller_port},RENTED://127.0.0.1:{port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RENTED:SASL_PLAINTEXT
listener.name.rented.sasl.enabled.mechanisms=OAUTHBEARER
listener.name.rented.oauthbearer.sasl.jaas.config={OAUTH}.OAuthBearerLoginModule required;
listener.name.rented.oauthbearer.sasl.server.callback.handler.class={OAUTH}.OAuthBearerValidatorCallbackHandler
sasl.oauthbearer.jwks.endpoint.url={keys.as_uri()}
sasl.oauthbearer.expected.audience={AUDIENCE}
sasl.oauthbearer.clock.skew.seconds=0
connections.max.reauth.ms=3600000
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
message.max.bytes={2**20}
offset.metadata.max.bytes=1024
create.topic.policy.class.name=ServerlessPolicy
"""
        with broker:
            yield SimpleNamespace(tokens=tokens, operators=broker.bootstrap, clients=f"127.0.0.1:{port}")


@pytest.fixture
def settings(rented):
    """Of a principal with no rights yet."""
    rented.tokens.life_seconds, rented.tokens.reply, name = 3600, None, f"t{uuid4().hex[:12]}"
    own = {"kafka_bootstrap": rented.clients, "topic_prefix": name, "partitions": 2}
    return own | rented.tokens.settings(name)


async def provide(rented, settings, *, topics=False, generation=1):
    """Grants what `afterword topics` prints. With `topics` it creates those too, and grants no Create."""
    needed = kafka_needs(Settings(**settings), generation)
    principal = f"User:{settings['kafka_oauth_client_id']}"
    async with KafkaLog.open(Connection(rented.operators)) as log:
        for acl in needed.acls:
            for name in acl.operations + acl.optional_operations * (not topics):
                resource = RESOURCES[acl.resource], acl.name, PATTERNS[acl.pattern]
                request = CreateAclsRequest(*resource, principal, "*", OPERATIONS[name], ALLOW)
                assert (await log._admin._send_request(request)).creation_responses[0][0] == 0
        made = [NewTopic(each.name, each.partitions, 1, topic_configs=each.configs) for each in needed.topics]
        made = made * topics + [NewTopic(name, 1, 1) for name in settings.get("inputs", ())]
        made.append(NewTopic(f"granted-{uuid4().hex}", 1, 1))  # A broker that shows it has the ACLs too.
        await log._admin.create_topics(made)
        for topic in made:
            await until(lambda topic=topic: log.partitions(topic.name))


async def _is_gone(log, topic):
    return not await log.partitions(topic)


def test_the_docs_list_exactly_the_acls_that_are_printed():
    page = (
        (ROOT / "docs" / "reference" / "kafka.md").read_text().partition("| Resource |")[2].split("\n\n")[0]
    )
    listed = [set(re.findall(r"`([A-Z][a-z]\w+)`", row)) for row in page.splitlines()[2:]]
    printed = kafka_needs(Settings(inputs={"chat": {}})).acls
    assert listed == [{*acl.operations, *acl.optional_operations} for acl in printed]


async def test_a_long_turn_a_replay_and_an_erasure_work_within_the_limits(rented, settings, tmp_path, model):
    settings |= {"kafka_compression": "none", "window_tokens": 100_000}
    await provide(rented, settings)
    noise = "".join(Random(1).choices([chr(code) for code in range(0x4E00, 0x9FA5)], k=360_000))
    async with serving(tmp_path, model, **settings) as api:
        await api.stack.feed(session(f"A: {noise}", "I keep bees."))
        assert await api.stack.texts() == ["Keeps bees"]
        windows = await api.stack.records("windows")
        assert (
            "".join(turn["content"] for each in windows for turn in each["turns"]) == f"{noise}I keep bees."
        )
        await api.replay_from_the_start()
        assert await api.stack.texts() == ["Keeps bees"]
        receipt = await api.client.erase(ANA)
        log, topics = await api.runtime.log(), await api.stack.topics()
        assert (receipt.complete, (await api.stack.status()).dead_letters) == (True, 0)
        days = {each.place: each.until and (each.until - receipt.erased_at).days for each in receipt.remains}
        # The broker rolls segments weekly, and does not say when it compacts.
        assert (days[f"topic {topics.windows}"], days[f"topic {topics.memories}"]) == (14 + 7, None)
        findings = await examine(api.runtime)
        assert [each for each in findings if each.verdict == "broken"] == []
        assert "receipts cannot say" in str(findings)
        await api.stack.wait(Replayer(api.runtime).drop(1))
        await until(lambda: _is_gone(log, api.runtime.topics.memories))


async def test_the_printed_topics_need_no_right_to_create(rented, settings, tmp_path, model):
    settings |= {"inputs": {f"chat-{settings['topic_prefix']}": {}}, "policy": {"upkeep": True}}
    await provide(rented, settings, topics=True)
    async with serving(tmp_path, model, **settings) as api:
        await api.stack.feed(session("I keep bees."))
        client = api.client_for(await api.key())
        assert await api.stack.texts() == ["Keeps bees"]
        await provide(rented, settings, topics=True, generation=2)
        await api.replay_from_the_start()
        trace = await client.trace(ANA, "s1")
        assert (trace.generation, trace.turns[0].claims[0].text) == (2, "Keeps bees")
        assert (await client.erase(ANA)).complete
        with pytest.raises(Misconfigured, match="refused to write to chat-"):
            await (await api.runtime.log()).append(*settings["inputs"], [Outgoing(0, b"", b"{}")])


async def test_many_tenants_and_some_that_wait_fit_the_offset_metadata(rented, settings, tmp_path, model):
    ids = [str(UUID(int=Random(number).getrandbits(128))) for number in range(100)]
    settings |= {"partitions": 1, "tenants": {each: {"paused": True} for each in ids[60:]}}
    await provide(rented, settings)
    async with serving(tmp_path, model, **settings) as api:
        await api.stack.feed(*(session("I keep bees.", tenant_id=each) for each in ids[:60]))
        assert [(await api.client.status(each)).extracted for each in ids[:60:20]] == [1, 1, 1]
        await api.stack.publish(*(session("I keep bees.", tenant_id=each) for each in ids[60:]))
        await api.stack.publish(session("I speak Basque."))
        await api.stack.until(api.stack.texts)
        for each in ids[60:]:
            await api.client.resume_tenant(each)
        await api.stack.until_status(lambda status: status.extracted == 101)


async def test_too_many_compacted_partitions_are_refused_with_their_number(rented, settings):
    await provide(rented, settings)
    async with Runtime(Settings(**settings | {"partitions": 121})) as runtime:
        with pytest.raises(
            Misconfigured, match=r"Quota exceeded.*\d+ of them compacted.*AFTERWORD_PARTITIONS"
        ):
            await runtime.log()


async def test_a_needed_setting_is_never_left_out(rented, settings):
    settings["topic_prefix"] += "stiff"
    await provide(rented, settings)
    async with Runtime(Settings(**settings)) as runtime:
        with pytest.raises(Misconfigured, match=r"stiff\..*no cleanup.policy but delete"):
            await runtime.log()


async def test_no_request_fails_while_sessions_end(rented, settings):
    await provide(rented, settings)
    rented.tokens.life_seconds, issued = 3, rented.tokens.issued
    async with Runtime(Settings(**settings)) as runtime:
        log, topic, enough = await runtime.log(), runtime.topics.turns, len(issued) + 4
        while len(issued) < enough:
            await asyncio.gather(log.configs(topic), log.end(topic, 0), asyncio.sleep(0.02))


async def test_work_waits_for_a_token_server_that_is_down(rented, settings, tmp_path, model):
    await provide(rented, settings)
    rented.tokens.life_seconds = 4
    with capture_logs() as logs:
        async with running(tmp_path, **settings, **scripted(model)) as stack:
            await stack.feed(session("I keep bees."))
            log, rented.tokens.reply = await stack.runtime.log(), (503, "")

            async def signed_out():
                try:
                    await log.configs(stack.runtime.topics.turns)
                except Unavailable:
                    return True

            await stack.until(signed_out)
            assert "token server" in log.connection.sign_in_problem
            rented.tokens.reply = None
            await stack.until(lambda: not log.connection.sign_in_problem)
            await stack.feed(session("I speak Basque.", id="s2"))
            assert sorted(await stack.texts()) == ["Keeps bees", "Speaks Basque"]
    assert "token server" in str(logs)
    assert [each for each in (SECRET, *rented.tokens.issued) if each in str(logs)] == []


async def test_a_token_that_the_broker_refuses_is_named_as_the_cause(settings):
    async with Runtime(Settings(**settings, kafka_oauth_audience="another")) as runtime:
        with pytest.raises(Unavailable, match="the broker refused the token"):
            await runtime.connection()
