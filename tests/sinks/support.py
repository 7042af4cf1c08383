"""Entries, a hashing embedder and a loopback HTTP server for the store's tests."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID

import numpy as np

from afterword.records import Claim, Evidence, Scope
from afterword.text import digest, terms
from afterword.times import DAY
from afterword_core.entries import Assertion, Entry
from afterword_sinks.qdrant.position import Position

ANA = Scope("acme", "ana")
NOW = 20_000 * DAY
EVERY_STATUS = ("current", "superseded", "disputed", "pending", "expired")


def entry(text, scope=ANA, *, name=None, quote=None, **fields):
    """Entries with one `name`, which defaults to the text, are versions of one memory."""
    said_us = fields.get("valid_from_us", 0)
    claim = Claim(text, Evidence("e1", quote or text, said_us, said_us, "s1", "t1"))
    mentions = (Assertion("m1", said_us, said_us, ("f1",), claim),)
    identity = UUID(digest(scope.tenant_id, scope.user_id, name or text, size=16))
    defaults = {"status": "current", "version": 1, "mentions": mentions}
    return Entry(str(identity), scope, text=text, **defaults | fields)


def tombstone(of, **fields):
    return Entry(of.id, of.scope, "removed", of.version + 1, keys=of.keys, **fields)


def texts(entries):
    return sorted(each.text for each in entries)


async def search(store, query, scope=ANA, **options):
    return [
        found.text for found, _ in await store.search(scope, query, **{"now_us": NOW, "limit": 10} | options)
    ]


class WordEmbedder:
    """Texts are as near as the words they share."""

    def __init__(self, name="words", size=256):
        self.name, self.size, self.seen = name, size, []

    async def embed(self, texts):
        self.seen += texts
        return [self._vector(text) for text in texts]

    def _vector(self, text):
        vector = np.zeros(self.size)
        for term in terms(text) or [""]:
            vector[int(digest(term), 16) % self.size] += 1
        return (vector / np.linalg.norm(vector)).tolist()


@contextmanager
def http_server(answer):
    """Gives its URL. `answer(path, body)` returns a status and a JSON value."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, value = answer(self.path, json.loads(body or "null"))
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


async def note_applied(store, partition, offset):
    """Notes that `memories` is applied below an offset, as a consolidator does."""
    await store.flush()
    await store.claim(partition, "stamp")
    await store.advance(partition, "stamp", Position(offset))
