"""A model extractor wired to a scripted server, with waits short enough for tests."""

from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime

from afterword.policy import Policy
from afterword.records import Scope, Turn, Window
from afterword.times import to_us
from afterword_extractors.llm.client import ModelClient, ModelSettings
from afterword_extractors.prompts.extractor import ModelExtractor
from afterword_streams.extract.guarding import guarded
from tests.support.model_server import ModelServer, default_script

SCOPE = Scope("acme", "u1")
POLICY = Policy(model="scripted")
MONDAY = to_us(datetime.fromisoformat("2026-03-02T09:00:00Z"))


async def agree():
    """Consent that is never withdrawn."""


def window(*lines, trigger="close", **fields):
    """A line that starts with "A: " is the assistant's."""
    turns = []
    for index, line in enumerate(lines):
        role = "assistant" if line.startswith("A: ") else "user"
        turns.append(
            Turn(f"id{index}", f"t{index}", role, line.removeprefix("A: "), MONDAY, MONDAY, **fields)
        )
    return Window("w", SCOPE, "s1", trigger, turns)


@dataclass
class Rig:
    server: ModelServer
    client: ModelClient

    async def extract(self, *lines, policy=POLICY, consent=agree, guards=True, **fields):
        said = window(*lines, **fields)
        findings = await ModelExtractor(self.client).extract(said, policy, consent)
        return guarded(findings, said, policy) if guards else findings

    async def texts(self, *lines, **options):
        return [claim.text for claim in (await self.extract(*lines, **options)).claims]

    def calls_with(self, text):
        return sum(text in request.text for request in self.server.requests)


@asynccontextmanager
async def serving(script=default_script, **settings):
    quick = {"backoff_seconds": 0.002, "max_backoff_seconds": 0.02}
    with ModelServer(script) as server:
        client = ModelClient(ModelSettings(server.url, "key", **quick | settings))
        try:
            yield Rig(server, client)
        finally:
            await client.close()
