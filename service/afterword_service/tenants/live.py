"""Keeps a process's view of the tenants up to date, and tells the others what it has spent."""

import asyncio
import contextlib
import heapq
from collections.abc import AsyncIterator
from functools import cache

import structlog

from afterword.errors import AfterwordError
from afterword.policy import Policy
from afterword.tenants import Spend
from afterword.times import DAY, Clock, to_datetime
from afterword_core import metrics
from afterword_core.tenant_series import MAX_TENANTS
from afterword_extractors.llm.usage import NANO
from afterword_service.app.waiting import within
from afterword_service.settings import Settings
from afterword_service.tenants.needs import Needs, missing_key, unmet
from afterword_streams.log.protocol import Log
from afterword_streams.log.topics import Topics
from afterword_streams.runtime.context import BACKFILL_OVER_BUDGET, OVER_BUDGET, PAUSED, UNSERVED, Wait
from afterword_streams.runtime.tasks import Interval
from afterword_streams.tenants.budget import (
    BACKFILL_SHARE,
    WithFallback,
    against_budget,
    has_budget,
    is_stopped,
    share_spent,
)
from afterword_streams.tenants.registry import Registry
from afterword_streams.tenants.spend import DailySpend
from afterword_streams.usage import ReplayBill

logger = structlog.get_logger()

FOLLOW_SECONDS = 2
BUDGETED_FOLLOW_SECONDS = 1
UNBUDGETED_WRITE_SECONDS = 10
"""No worker acts on the spend of a tenant with no budget, so it is written less often."""
_PATIENCE_SECONDS = 3


class LiveTenants:
    def __init__(self, log: Log, topics: Topics, settings: Settings, clock: Clock) -> None:
        self.registry = Registry(log, topics.tenants, settings.policies)
        self.spent = DailySpend(log, topics.spend, clock)
        self.replayed = ReplayBill(log, topics.usage, clock)
        self.policies = policies = self.registry.policies
        """As the operator has set them."""
        self.with_fallback = WithFallback(policies.default, policies.tenants, self.spent.of)
        self._prices = settings.prices
        self._lacking = cache(lambda needs: unmet(needs, settings) or missing_key(needs, settings))

    @contextlib.asynccontextmanager
    async def followed(self) -> AsyncIterator["LiveTenants"]:
        await self.refresh()
        following = asyncio.create_task(self._follow())
        try:
            yield self
        finally:
            following.cancel()
            await asyncio.wait([following])
            with contextlib.suppress(AfterwordError):
                await within(_PATIENCE_SECONDS, self.spent.write())
                await within(_PATIENCE_SECONDS, self.replayed.write())

    async def refresh(self, with_spend: bool = False) -> None:
        """Unless asked for, the spend is read only where some tenant has a budget."""
        await self.registry.refresh()
        if with_spend or self._any_budget():
            await self.spent.refresh()

    def wait(self, tenant_id: str, policy: Policy) -> Wait | None:
        """Why no work may be done under this policy of the tenant's, whether or not its model answers."""
        if policy.paused:
            return PAUSED
        if name := self.registry.unreadable.get(tenant_id):
            return Wait(UNSERVED, f"This worker cannot read `{name}` in the tenant's policy; set it again.")
        if not (policy.model or policy.extractor):
            return None
        if lacking := self._lacking(Needs.of(policy)):
            return Wait(UNSERVED, f"This worker cannot serve the tenant's policy: {lacking}.")
        return OVER_BUDGET if has_budget(policy) and is_stopped(policy, self.spent.of(tenant_id)) else None

    def backfill_wait(self, tenant_id: str) -> Wait | None:
        policy = self.policies.of(tenant_id)
        stopped = has_budget(policy) and is_stopped(policy, self.spent.of(tenant_id), BACKFILL_SHARE)
        return BACKFILL_OVER_BUDGET if stopped else None

    async def spend(self, tenant_id: str) -> Spend:
        await self.refresh(with_spend=True)
        return self.known_spend(tenant_id)

    def known_spend(self, tenant_id: str) -> Spend:
        policy, spent, start_us = (
            self.policies.of(tenant_id),
            self.spent.of(tenant_id),
            self.spent.day * DAY,
        )
        return Spend(
            tenant_id=tenant_id,
            day=to_datetime(start_us).date(),
            resets_at=to_datetime(start_us + DAY),
            tokens=spent.tokens,
            dollars=spent.nanodollars / NANO,
            daily_tokens=policy.daily_tokens,
            daily_dollars=policy.daily_dollars,
            over_budget=policy.over_budget,
            exhausted=share_spent(policy, spent) >= 1,
            paused=policy.paused,
            unpriced_models=sorted(set(Needs.of(policy).models) - self._prices.keys()),
        )

    @property
    def known(self) -> list[str]:
        return sorted({*self.policies.tenants, *self.spent.tenants})

    async def _follow(self) -> None:
        writes, last_failure = Interval(UNBUDGETED_WRITE_SECONDS), ""
        while True:
            self._show_budgets()
            await asyncio.sleep(BUDGETED_FOLLOW_SECONDS if self._any_budget() else FOLLOW_SECONDS)
            try:
                budgeted = any(has_budget(self.policies.of(each)) for each in self.spent.unwritten)
                if budgeted or (self.spent.unwritten and not writes.seconds_left):
                    writes.begin()
                    await self.spent.write()
                await self.replayed.write()
                await self.refresh()
                last_failure = ""
            except AfterwordError as error:
                if last_failure != (last_failure := str(error)):
                    logger.warning("tenants' policies and spend are not up to date", cause=last_failure)

    def _any_budget(self) -> bool:
        return any(map(has_budget, (self.policies.default, *self.policies.tenants.values())))

    def _show_budgets(self) -> None:
        """Past the cap on series, the tenants that are nearest to their budgets are the ones shown."""
        policy_of, spent = self.policies.of, self.spent.of
        budgeted = [each for each in self.known if has_budget(policy_of(each))]
        nearest = heapq.nlargest(
            MAX_TENANTS, budgeted, key=lambda each: share_spent(policy_of(each), spent(each))
        )
        metrics.TENANT_SPEND.clear()
        metrics.TENANT_BUDGET.clear()
        for tenant_id in nearest:
            for unit, (amount, limit) in against_budget(policy_of(tenant_id), spent(tenant_id)).items():
                metrics.TENANT_SPEND.labels(tenant_id, unit).set(amount)
                metrics.TENANT_BUDGET.labels(tenant_id, unit).set(limit)
