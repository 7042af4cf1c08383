"""Asking the arbiter under a tenant's policy and budget, which may change while the question waits."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from afterword.errors import Rejected
from afterword.ports import Consent
from afterword_core.ports import Arbiter, Case, Ruling
from afterword_extractors.llm.payer import PolicyChanged
from afterword_streams.runtime.context import Context
from afterword_streams.tenants.account import LOOK_SECONDS, is_held, on_account


async def judge_when_allowed(
    context: Context, arbiter: Arbiter, tenant_id: str, cases: Sequence[Case], consent: Consent
) -> Ruling:
    """Waits for as long as the tenant does. Raises `Rejected` if it no longer has a model."""
    while True:
        while is_held(context, tenant_id):  # noqa: ASYNC110
            await asyncio.sleep(LOOK_SECONDS)
        if not arbiter.serves(policy := context.policies.of(tenant_id)):
            raise Rejected("no_model", "the tenant no longer has a model")
        with suppress(PolicyChanged):
            async with on_account(context, tenant_id, policy):
                return await arbiter.judge(cases, policy, consent)
