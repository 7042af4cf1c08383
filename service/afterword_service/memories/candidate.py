"""Reading a tenant's candidate in place of its live memories."""

from afterword.errors import Rejected, Unavailable
from afterword_service.app.runtime import Runtime
from afterword_service.app.waiting import within
from afterword_service.erasure.hiding import Hiding
from afterword_service.operations.repair import RefillingRuntime, consolidate_until
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams.consolidate.agreement import is_filled, reached_by
from afterword_streams.log.barrier import commands_applied, until


async def candidate_reader(runtime: Runtime, tenant_id: str) -> ScopedStore:
    """It first waits for the commands so far, so that it gives nothing that was forgotten."""
    log, generations = await runtime.log(), await runtime.generations()
    build = generations.candidate(tenant_id)
    if build is None or build.state != "built":
        raise Rejected(
            "no_candidate",
            f"tenant {tenant_id} has no finished candidate; `afterword replay --tenant` builds one",
        )
    number = build.generation.number
    topics = generations.topics(number)

    async def has_its_store() -> bool:
        store = await runtime.existing_store(number)
        return store is not None and await is_filled(store, await reached_by(log, topics))

    async def up_to_date() -> None:
        await commands_applied(log, topics)
        await until(has_its_store)

    if runtime.embedded and isinstance(runtime, RefillingRuntime):
        await consolidate_until(runtime, up_to_date(), resting=True)
    elif not await within(runtime.settings.wait_seconds, up_to_date()):
        raise Unavailable(f"the candidate of tenant {tenant_id} has commands to apply first; start a worker")
    store = await runtime.existing_store(number)
    assert store
    return store.weighing(runtime.settings.weights).sifted_by(Hiding(runtime.ledger, 0))
