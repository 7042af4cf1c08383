"""Running model calls for a tenant: at its endpoint, at its cost, and only while its policy allows them."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial

from afterword.policy import Policy
from afterword_extractors.llm.payer import Payer, PolicyChanged, paying
from afterword_extractors.llm.throttle import Priority
from afterword_streams.runtime.context import MODEL_DOWN, Context

LOOK_SECONDS = 0.5


def is_held(context: Context, tenant_id: str, despite: Collection[str] = ()) -> bool:
    """Whether no call may start. A model that is down holds none, since only a call finds out that it is back."""
    wait = context.tenant_wait(tenant_id)
    return wait is not None and wait.reason != MODEL_DOWN and wait.reason not in despite


@asynccontextmanager
async def on_account(
    context: Context,
    tenant_id: str,
    policy: Policy,
    despite: Collection[str] = (),
    priority: Priority | None = None,
) -> AsyncIterator[None]:
    """Raises `PolicyChanged` once the tenant has another model, or must wait for a reason not in `despite`.

    That ends a wait for a model that is down, too. A reply that is on its way is never thrown away.
    """

    timer: asyncio.TimerHandle

    def outdated() -> bool:
        return _models(context.policies.of(tenant_id)) != _models(policy) or is_held(
            context, tenant_id, despite
        )

    def look() -> None:
        nonlocal timer
        if outdated() and not payer.awaits_reply:
            interruption.reschedule(loop.time())
        else:
            timer = loop.call_later(LOOK_SECONDS, look)

    payer = Payer(
        tenant_id, policy.endpoint, partial(context.charge, tenant_id), outdated, priority or Priority()
    )
    payer.require_current()
    loop, interruption = asyncio.get_running_loop(), asyncio.timeout(None)
    timer = loop.call_later(LOOK_SECONDS, look)
    try:
        with paying(payer):
            async with interruption:
                yield
    except TimeoutError:
        if interruption.expired():
            raise PolicyChanged("the tenant's policy has changed") from None
        raise
    finally:
        timer.cancel()


def _models(policy: Policy) -> tuple[str | None, ...]:
    return policy.extractor, policy.model, policy.arbiter_model, policy.endpoint
