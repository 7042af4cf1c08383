"""The status and the trace of the live generation, for the command line and the API."""

from afterword.records import Scope
from afterword.trace import Trace
from afterword_service.access.audit import Audit
from afterword_service.app.runtime import Runtime
from afterword_service.app.wiring import Wiring
from afterword_streams.dead_letters import open_letters, with_letters
from afterword_streams.runtime.context import Context
from afterword_streams.status import Status, read_generation, summarise
from afterword_streams.tenant_status import tenant_status
from afterword_streams.trace.session import trace_session

LETTERS_READ = 10_000


class Oversight:
    def __init__(self, runtime: Runtime, audit: Audit) -> None:
        self._runtime, self._audit, self._wiring = runtime, audit, Wiring(runtime)

    async def status(self, tenant_id: str | None = None) -> Status:
        """Of all tenants, unless one is named."""
        context, generations = await self._context(), await self._runtime.generations()
        letters = await open_letters(context, LETTERS_READ)
        if tenant_id is None:
            now = summarise(await read_generation(context.log, generations))
        else:
            others = self._runtime.settings.topics_of_others(tenant_id)
            now = await tenant_status(context.log, generations, tenant_id, others)
            letters = [
                each for each in letters if each.content.scope and each.content.scope.tenant_id == tenant_id
            ]
        return with_letters(now, letters, context.topics)

    async def trace(self, actor: str, scope: Scope, session_id: str, turn_id: str | None = None) -> Trace:
        await self._audit.note(actor, "trace", scope.tenant_id, scope.user_id, namespace=scope.namespace)
        return await trace_session(
            await self._context(), await self._runtime.reader(), scope, session_id, turn_id
        )

    async def _context(self) -> Context:
        return await self._wiring.context(await self._runtime.live_topics())
