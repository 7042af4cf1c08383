"""Start `afterword mcp` as an agent's host would, remember a fact and find it. It needs no server.

python examples/mcp_client.py
"""

import asyncio
import os

from mcp import Client, StdioServerParameters


async def main():
    arguments = ["mcp", "--tenant", "acme", "--user", "u1"]
    async with Client(
        StdioServerParameters(command="afterword", args=arguments, env=dict(os.environ))
    ) as memory:
        await memory.call_tool("remember", {"content": "I speak Basque."})
        found = await memory.call_tool("search", {"query": "Do I speak Basque?"})
        print(found.content[0].text)


asyncio.run(main())
