"""Stops a user or a tenant whose windows all fail, before their backlog drains into the dead letters."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field

import structlog

from afterword.records import Scope
from afterword_streams.runtime.context import Wait

logger = structlog.get_logger()

MAX_USERS = 10_000
"""The failures of so many users are remembered."""


@dataclass
class _Run:
    """Dead letters with no success between them."""

    causes: set[str] = field(default_factory=set)
    """A user's failed windows, or a tenant's users with a failed window."""
    probe_at: float = 0


class FloodGuard:
    """A user stops after `limit` dead letters in a row. A tenant stops after those of `limit` different users.

    While one is stopped, a single window is let through each `probe_seconds`, and a success ends the stop.
    """

    def __init__(self, limit: int = 25, probe_seconds: float = 300) -> None:
        self._limit, self._probe_seconds = limit, probe_seconds
        self._runs: OrderedDict[Scope | str, _Run] = OrderedDict()
        stopped = f"stopped after {limit} dead letters in a row."
        self._tenant_wait = Wait("dead_letters", f"The tenant's windows are {stopped}")
        self._user_wait = Wait("user_dead_letters", f"One user's windows are {stopped}", one_user=True)
        self.causes = self._tenant_wait.detail, self._user_wait.detail

    def wait_of(self, scope: Scope) -> Wait | None:
        for whose, wait in ((scope.tenant_id, self._tenant_wait), (scope.user, self._user_wait)):
            if (run := self._stopped(whose)) and _now() < run.probe_at:
                return wait
        return None

    def started(self, scope: Scope) -> None:
        """If its user or tenant is stopped, this window is the probe."""
        for whose in (scope.tenant_id, scope.user):
            if run := self._stopped(whose):
                run.probe_at = _now() + self._probe_seconds

    def succeeded(self, scope: Scope) -> None:
        self._runs.pop(scope.user, None)
        self._runs.pop(scope.tenant_id, None)

    def inconclusive(self, scope: Scope) -> None:
        """The window needed no model, so it proves nothing, and the next one may be the probe."""
        for whose in (scope.tenant_id, scope.user):
            if run := self._stopped(whose):
                run.probe_at = 0

    def failed(self, scope: Scope, window_key: str) -> None:
        self._note(scope.user, window_key, scope)
        self._note(scope.tenant_id, scope.user_id, scope)

    def _note(self, whose: Scope | str, cause: str, scope: Scope) -> None:
        run = self._runs.setdefault(whose, _Run())
        self._runs.move_to_end(whose)
        if len(self._runs) > MAX_USERS:
            self._runs.popitem(last=False)
        if self._stopped(whose):
            return
        run.causes.add(cause)
        if self._stopped(whose):
            run.probe_at = _now() + self._probe_seconds
            logger.error(
                "stopped by a flood of dead letters", tenant=scope.tenant_id, one_user=whose == scope.user
            )

    def _stopped(self, whose: Scope | str) -> _Run | None:
        run = self._runs.get(whose)
        return run if run and len(run.causes) >= self._limit else None


def _now() -> float:
    return asyncio.get_running_loop().time()
