"""The API inside the test's process, on a running `Stack`."""

import asyncio
from contextlib import asynccontextmanager

import httpx

from afterword import AsyncClient, Scope
from afterword_service.api.app import create_app
from afterword_service.operations.replay import Replayer
from afterword_streams.log.generations import Selection
from tests.support.stack import running, scripted

URL = "http://127.0.0.1"
ANA = Scope("acme", "u1")


class Api:
    def __init__(self, stack, app):
        self.stack, self.app, self.runtime = stack, app, stack.runtime
        self.keyring = app.state.services.keyring
        self.client, self.http = self.client_for(None), self.http_for(None)

    def client_for(self, key):
        return AsyncClient(URL, key, transport=httpx.ASGITransport(self.app))

    def http_for(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.AsyncClient(base_url=URL, headers=headers, transport=httpx.ASGITransport(self.app))

    async def key(self, tenant="acme", user=None):
        return (await self.keyring.create("test", tenant, user, ""))[1]

    async def replay_from_the_start(self):
        replayer = Replayer(self.runtime)
        build = await replayer.plan("turns", Selection(), True)
        await self.stack.wait(replayer.build(build))
        await self.stack.wait(replayer.promote(build.generation.number))


@asynccontextmanager
async def serving(folder, model, **settings):
    async with running(folder, **scripted(model), **settings) as stack:
        yield Api(stack, await create_app(stack.runtime))


def ids(scope):
    return {"tenant_id": scope.tenant_id, "user_id": scope.user_id}


async def files_with(word, folder):
    """By another process: closing a file here would drop this one's SQLite locks on it."""
    grep = await asyncio.create_subprocess_exec("grep", "-rlaF", word, folder, stdout=asyncio.subprocess.PIPE)
    return (await grep.communicate())[0].decode().split()
