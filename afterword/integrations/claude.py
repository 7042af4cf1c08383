"""Claude's memory tool, for the tool runners of the Anthropic SDK. Needs the `anthropic` extra."""

import asyncio

from afterword.client import Client
from afterword.errors import AfterwordError
from afterword.integrations import extra
from afterword.integrations.files import MemoryFiles
from afterword.records import Scope

with extra("anthropic"):
    from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaBuiltinFunctionTool, ToolError
    from anthropic.types.beta import BetaMemoryTool20250818Param


class _Tool:
    def __init__(self, client: Client, scope: Scope) -> None:
        self._files = MemoryFiles(client, scope)

    def to_dict(self) -> BetaMemoryTool20250818Param:
        return {"type": "memory_20250818", "name": "memory"}

    def _run(self, tool_input: object) -> str:
        try:
            return self._files.run(tool_input)
        except AfterwordError as error:
            raise ToolError(str(error)) from None


class MemoryTool(_Tool, BetaBuiltinFunctionTool):
    """For `Anthropic().beta.messages.tool_runner(tools=[...])`."""

    def call(self, input: object) -> str:
        return self._run(input)


class AsyncMemoryTool(_Tool, BetaAsyncBuiltinFunctionTool):
    """For the runner of `AsyncAnthropic`. It calls the blocking client on a thread."""

    async def call(self, input: object) -> str:
        return await asyncio.to_thread(self._run, input)
