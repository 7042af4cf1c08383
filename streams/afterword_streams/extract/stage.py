"""The extract stage as a host sees it. The package's docstring explains how it works."""

from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import asdict

from afterword.errors import Rejected
from afterword.policy import Policy
from afterword.ports import Consent, Extractor, Findings
from afterword.records import Turn, Window
from afterword.text import digest
from afterword_extractors.router import extract_together
from afterword_streams.extract import guarding
from afterword_streams.extract.flood import FloodGuard
from afterword_streams.extract.partition import Partition
from afterword_streams.extract.queue import Calls, engine_of
from afterword_streams.extract.reading import WindowReader
from afterword_streams.runtime.containment import INTERNAL_ERROR, SELF_TEST_SCOPE, contained, self_test
from afterword_streams.runtime.context import Context
from afterword_streams.runtime.lease import Lease
from afterword_streams.runtime.tasks import Background

MAX_WAITING_BYTES = 8 * 2**20
"""How far a partition is read ahead, for the tenants that are not set aside."""
_NOT_FOR_EXTRACTION = (
    *("idle_seconds", "window_tokens", "window_seconds", "expired_retention_days", "paused"),
    *("upkeep", "upkeep_quiet_seconds", "upkeep_calls_per_day", "fold_after_days", "decay_after_days"),
    *("endpoint", "daily_tokens", "daily_dollars", "over_budget"),
    *("extractor", "prompt"),  # These count through the extractor's version instead.
)


class ExtractStage:
    def __init__(
        self,
        context: Context,
        extractor: Extractor,
        concurrency: int,
        flood: FloodGuard,
        version: Callable[[Policy], str],
        guards: bool = True,
    ) -> None:
        """`concurrency` is per model. `version` names the plug-in, prompt or weights that a policy extracts with."""
        self.context, self.extractor, self._version, self._guards = context, extractor, version, guards
        self._calls = Calls(concurrency)
        self._reader = WindowReader(context, flood, self.find, self.fingerprint, self._self_test)

    async def __call__(self, lease: Lease) -> None:
        async with Background(lease) as background:
            await Partition(self._reader, self._calls, lease, background, MAX_WAITING_BYTES).run()

    async def find(self, windows: Sequence[Window], consent: Consent) -> list[Findings]:
        """The findings of one window, or of several of one user's that share a call."""
        policy = self.context.policies.of(windows[0].scope.tenant_id)
        return await (guarding.read if self._guards else extract_together)(
            self.extractor, windows, policy, consent
        )

    def fingerprint(self, window: Window) -> str:
        """Equal for two windows with the same turns that are extracted in the same way."""
        policy = self.context.policies.of(window.scope.tenant_id)
        rules = {name: value for name, value in asdict(policy).items() if name not in _NOT_FOR_EXTRACTION}
        said = [(turn.id, turn.name, turn.content, turn.said_us, turn.zone_minutes) for turn in window.turns]
        return digest(self._version(policy), msgspec.json.encode((rules, said), order="sorted").decode())

    async def _self_test(self, failed: Window) -> None:
        """Stops the stage if a harmless window meets a bug too, under the default policy.

        A bug in a model or extractor that only some tenants use is left to their flood stop.
        """
        policy_of, now_us = self.context.policies.of, self.context.clock()
        if engine_of(policy_of(failed.scope.tenant_id)) != engine_of(policy_of(SELF_TEST_SCOPE.tenant_id)):
            return
        turn = Turn("self-test", "self-test", "user", "I live in Porto.", now_us, now_us)
        window = Window("self-test", SELF_TEST_SCOPE, "self-test", "close", [turn])
        with self_test("extract"):
            try:
                with contained():
                    await self.find([window], _nothing_to_withdraw)
                    self.fingerprint(window)
            except Rejected as error:
                if error.reason == INTERNAL_ERROR:
                    raise


async def _nothing_to_withdraw() -> None:
    """The `Consent` for a window that holds no user's text."""
