"""Chat with a model that remembers you. Each line of standard input is a turn.

CHAT_MODEL=gpt-6-luna python examples/chat_loop.py
"""

import os
import sys

from openai import OpenAI

from afterword import Client, Scope
from afterword.client.publisher import BufferedPublisher
from afterword.integrations.chat import Chat
from afterword.integrations.session import Session

url, key = os.environ.get("AFTERWORD_URL", "http://127.0.0.1:8420"), os.environ.get("AFTERWORD_KEY")

with Client(url, key, timeout_seconds=10) as client, BufferedPublisher(client) as publisher:
    session = Session(client, publisher, Scope("acme", "u1"))
    chat = Chat(OpenAI(), os.environ["CHAT_MODEL"], session, instructions="You are a helpful assistant.")
    for line in filter(str.strip, sys.stdin):
        for piece in chat.stream(line.strip()):
            print(piece, end="", flush=True)
        print(flush=True)
    session.close()
