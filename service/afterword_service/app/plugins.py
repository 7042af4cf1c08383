"""Loads the plug-ins that the settings name, and fits each to the stage that calls it.

One that cannot be loaded stops the command at its start. One that fails on a record raises `Rejected`, which the
stage turns into a dead letter. Its own error message is never passed on from there, since that may quote a user.
"""

import asyncio
import inspect
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cache
from itertools import islice
from typing import Any

import msgspec

from afterword import plugins
from afterword.errors import Misconfigured, Rejected, Unavailable
from afterword.policy import Policy
from afterword.ports import Consent, Findings
from afterword.records import Claim, Window
from afterword_extractors.llm.payer import current_payer
from afterword_service.app.process import config_file
from afterword_sinks.embedders.embedders import BatchingEmbedder, Vector
from afterword_streams.intake.formats.limits import MAX_MESSAGES
from afterword_streams.log.protocol import Record
from afterword_streams.runtime.containment import PLUGIN_FAILED, describe

_COSTS = ("model_calls", "tokens:prompt", "tokens:completion", "nanodollars")
_SHAPES = {
    "extractor": ("version", "async def extract", ("window", "policy", "consent")),
    "embedder": ("name", "async def embed", ("texts",)),
    "decoder": ("version", "def decode", ("value", "key", "headers")),
}


class PluginExtractor:
    """Takes nothing from the plug-in's findings but the claims and what they cost."""

    def __init__(self, name: str, timeout_seconds: float) -> None:
        self._plugin: plugins.Extractor = _load("extractor", name)
        self._name, self.version, self._timeout_seconds = name, self._plugin.version, timeout_seconds

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        await consent()
        try:
            with _rejecting(f"the extractor {self._name}"):
                async with asyncio.timeout(self._timeout_seconds):
                    # Copies, because its claims will be checked against the originals.
                    found = await self._plugin.extract(deepcopy(window), deepcopy(policy), consent)
                return self._taken(found)
        except Rejected:
            await consent()  # An erasure that stopped the plug-in is no failure.
            raise

    def _taken(self, found: Findings) -> Findings:
        taken = Findings([], model=self._name, prompt_version=self.version)
        taken.skipped = "plugin" if found.skipped else None
        taken.counts.update({name: max(0, int(found.counts.get(name, 0))) for name in _COSTS})
        tokens = taken.counts["tokens:prompt"] + taken.counts["tokens:completion"]
        current_payer().charge(tokens, taken.counts["nanodollars"])
        for claim in found.claims:
            try:
                taken.claims.append(msgspec.json.decode(msgspec.json.encode(claim), type=Claim))
            except (TypeError, ValueError):
                taken.counts["refused:malformed"] += 1
        return taken


class PluginEmbedder(BatchingEmbedder):
    def __init__(self, name: str) -> None:
        self._plugin: plugins.Embedder = _load("embedder", name)
        self._title, self._dimensions = f"the embedder {name}", 0
        version = getattr(self._plugin, "version", "")
        super().__init__(f"plugin:{self._plugin.name}" + (f"@{version}" if version else ""))

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        try:
            return await super().embed(texts)
        except Rejected:  # A batch holds several callers' texts, so the fault may be another's.
            return [vector.tolist() for vector in await self._compute(list(texts))]

    async def _compute(self, texts: list[str]) -> list[Vector]:
        with _rejecting(self._title, may_wait=True):
            rows = await self._plugin.embed(texts)
        with suppress(Unavailable, TypeError, ValueError):
            vectors = self._unit_vectors(rows, len(texts))
            self._dimensions = self._dimensions or len(vectors[0])
            if len(vectors[0]) == self._dimensions:
                return vectors
        raise Rejected(
            PLUGIN_FAILED, f"{self._title} must give one finite vector per text, all of one length"
        )


class PluginDecoder:
    def __init__(self, name: str) -> None:
        self._plugin: plugins.Decoder = _load("decoder", name)
        self._name, self.version = name, f"{name}@{self._plugin.version}"

    def to_json(self, record: Record) -> bytes:
        """The events as JSON, so that they are read and checked exactly as a producer's are."""
        with _rejecting(f"the decoder {self._name}", may_wait=True):
            events = self._plugin.decode(record.value or b"", record.key, dict(record.headers))
            return msgspec.json.encode([dict(each) for each in islice(events, MAX_MESSAGES + 1)])


@contextmanager
def _rejecting(title: str, may_wait: bool = False) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if may_wait and isinstance(error, Unavailable):
            raise Unavailable(f"{title} is unavailable") from None
        raise Rejected(PLUGIN_FAILED, f"{title} failed with {describe(error)}") from None


@cache
def _load(kind: str, name: str) -> Any:
    """A module may be installed, or stand beside the settings file."""
    if name.count(":") != 1:
        raise Misconfigured(f"the {kind} {name} must be named as module:factory")
    if (folder := str(config_file().parent.resolve())) not in sys.path:
        sys.path.append(folder)  # Last, so that no file there hides an installed package.
    try:
        plugin = pkgutil.resolve_name(name)()
        missing = _missing_member(plugin, *_SHAPES[kind])
    except (Exception, SystemExit) as error:
        raise Misconfigured(f"cannot load the {kind} {name}: {type(error).__name__}: {error}") from None
    if missing:
        raise Misconfigured(f"the {kind} {name} must return an object with {missing}")
    return plugin


def _missing_member(plugin: object, label: str, definition: str, parameters: tuple[str, ...]) -> str | None:
    method: Any = getattr(plugin, definition.split()[-1], None)
    with suppress(TypeError):
        inspect.signature(method).bind(*parameters)
        if inspect.iscoroutinefunction(method) == definition.startswith("async"):
            text = getattr(plugin, label, None)
            return None if text and isinstance(text, str) else f"a `{label}` that is a string, and not empty"
    return f"`{definition}(self, {', '.join(parameters)})`"
