"""Let Claude read and edit a user's memories with its memory tool.

CLAUDE_MODEL=claude-sonnet-5-6 python examples/claude_memory.py "Remember that I play the oboe."
"""

import os
import sys

from anthropic import Anthropic

from afterword import Client, Scope
from afterword.integrations.claude import MemoryTool

url, key = os.environ.get("AFTERWORD_URL", "http://127.0.0.1:8420"), os.environ.get("AFTERWORD_KEY")

with Client(url, key) as client:
    runner = Anthropic().beta.messages.tool_runner(
        model=os.environ["CLAUDE_MODEL"],
        max_tokens=1024,
        messages=[{"role": "user", "content": sys.argv[1]}],
        tools=[MemoryTool(client, Scope("acme", "u1"))],
    )
    print(*(block.text for block in runner.until_done().content if block.type == "text"))
