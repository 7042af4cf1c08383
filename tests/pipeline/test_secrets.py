"""Fake secrets are put together from pieces, so that secret scanners pass over this file."""

import msgspec
from structlog.testing import capture_logs

from afterword_streams.log.protocol import Outgoing
from tests.pipeline.scripts import answering, fact, sent
from tests.support.events import event, session, turn
from tests.support.model_server import Reply
from tests.support.stack import running, scripted

MARKER = "Zq7" + "Marker9x"
CARD = "4111" + " 1111" * 3
SECRETS = [
    f"We deploy on Hetzner, token is sk-test-{MARKER}0000000000000000.",
    f"my password is {MARKER}",
    f"A: Connect to postgres://ana:{MARKER}@db.example.com/shop",
    "-----BEGIN RSA " + f"PRIVATE KEY-----\n{MARKER * 4}\n-----END RSA PRIVATE KEY-----",
    f"Authorization: Bearer {MARKER}{MARKER}",
    f"My card is {CARD}",
]
EVENTS = [
    *session(*SECRETS, "I have order 20240301-7781."),
    *session(f"Garbled, password: {MARKER}", id="dead"),
    turn(f"password: {MARKER}", role="wizard"),
    event("remember", content=f"My wifi password is {MARKER}"),
]
TOPICS = ("log", "windows", "extractions", "memories", "commands", "dead_letters")


def script(request):
    if "Garbled" in request.text:
        return Reply("no JSON here")
    hetzner = fact("Deploys on Hetzner"), fact("Has a token", "token", "[redacted]")
    return answering({"We deploy on Hetzner, token is [redacted].": list(hetzner)})(request)


def leaks(text):
    return MARKER.lower() in text.lower() or CARD in text


async def test_a_secret_from_a_platform_reaches_no_topic_model_or_log(tmp_path, model):
    model.script = script
    with capture_logs() as logs:
        async with running(tmp_path, **scripted(model), model_max_calls=1) as stack:
            raw = [*map(msgspec.json.encode, EVENTS), f'{{"content": "password: {MARKER}'.encode()]
            await (await stack.runtime.log()).append(
                stack.runtime.topics.turns, [Outgoing(0, b"", each) for each in raw]
            )
            await stack.feed()
            assert await stack.texts(all=True) == ["Deploys on Hetzner", "Has order 20240301-7781"]
            topics = {name: await stack.records(name) for name in TOPICS}
    assert len(topics["dead_letters"]) == 3
    for name, held in (topics | {"model": sent(model), "logs": logs}).items():
        assert held, name
        assert not leaks(str(held)), name


async def test_a_secret_that_afterword_publishes_itself_reaches_no_file(tmp_path, model):
    model.script = script
    async with running(tmp_path, **scripted(model), model_max_calls=1) as stack:
        await stack.feed([each for each in EVENTS if each.get("role") != "wizard"])
        [hetzner, _] = await stack.memories()
        await stack.command(
            event("correct", memory_id=hetzner.id, content=f"Deploys on Linode, token: {MARKER}")
        )
        assert "Deploys on Linode, token: [redacted]" in await stack.texts()
    files = [path.read_bytes().rstrip(b"\0") for path in tmp_path.rglob("*") if path.is_file()]
    assert sum(b"Hetzner" in each for each in files) >= 2
    assert not any(secret.encode() in each for each in files for secret in (MARKER, MARKER.lower(), CARD))
