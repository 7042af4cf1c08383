"""An operator who tries a candidate on one tenant of a running `Stack`."""

from contextlib import asynccontextmanager

from afterword_service.app.runtime import Runtime
from afterword_service.operations.tenant_replay import TenantReplayer
from afterword_streams.log.generations import Selection
from tests.support.model_server import claim, claims_reply, default_script, simple_claims


def keener(request, **options):
    """The model `better` words its claims anew but for Basque, finds nothing in an oboe, and notices a bicycle."""
    if request.purpose == "arbiter" or request.body["model"] != "better" or "Basque" in request.text:
        return default_script(request, **options)
    claims = [e | {"text": e["text"] + "."} for e in simple_claims(request.turns) if "oboe" not in e["text"]]
    claims += [claim(each, "Rides a bicycle") for each in request.turns if "bicycle" in each.content]
    return claims_reply(*claims, **options)


class Trials:
    """Each step has a connection of its own, as a command has."""

    def __init__(self, stack, tenant="acme", **settings):
        self._stack, self._tenant = stack, tenant
        self._settings = stack.runtime.settings.model_copy(update=settings)

    @asynccontextmanager
    async def _replayer(self):
        async with Runtime(self._settings) as runtime:
            yield TenantReplayer(runtime, self._tenant)

    async def build(self, source="windows", user=None, **fields):
        async with self._replayer() as replayer:
            selection = Selection(self._tenant, user)
            build = await replayer.plan_candidate(source, selection, False, fields or {"model": "better"})
            await self._stack.wait(replayer.build(build))
            return build.generation.number

    async def diff(self):
        async with self._replayer() as replayer:
            found = await replayer.diff(await replayer.candidate(), 5)
            return found.gained, found.lost, found.changed, found.same

    async def promote(self):
        async with self._replayer() as replayer:
            await self._stack.wait(replayer.promote_candidate(await replayer.candidate(), "test"))

    async def roll_back(self):
        async with self._replayer() as replayer:
            await self._stack.wait(replayer.roll_back("test"))

    async def policy_changes(self):
        async with self._replayer() as replayer:
            return (await replayer.runtime.tenants()).registry.changes(self._tenant)
