"""A scripted OpenAI-compatible server on loopback, in a thread of its own.

    with ModelServer() as server:
        server.script = lambda request: claims_reply(claim(request.turns[0], "Keeps bees"))
        client = ModelClient(ModelSettings(base_url=server.url))

A script maps a `Request` to a `Reply`, or to a string for plain content. It runs on the server's event
loop, so it must not block: use `Reply.hold` or `Reply.delay_seconds`. Embedding requests go to
`server.embedding_script`.
"""

import asyncio
import base64
import concurrent.futures
import json
import math
import re
import socket
import struct
import threading
import zlib
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from aiohttp import web

_STRING = r'"(?:[^"\\]|\\.)*"'
_TURN_LINE = re.compile(rf"(\d+) (user|assistant)? ?({_STRING})?: ({_STRING})")
_FACT_LINE = re.compile(rf"(old|new) (\d+)(?: \(old ([\d,]+)\))?: ({_STRING})")


class SeenTurn(NamedTuple):
    number: int
    role: str
    name: str | None
    content: str


class SeenPair(NamedTuple):
    new: int
    old: int
    new_text: str
    old_text: str


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def purpose(self):
        """`extract`, `arbiter` or `embed`."""
        if "input" in self.body:
            return "embed"
        return "arbiter" if '"verdicts"' in self.instructions else "extract"

    @property
    def instructions(self):
        return self.body["messages"][0]["content"]

    @property
    def text(self):
        return self.body["messages"][-1]["content"]

    @property
    def prompt_tokens(self):
        """Messages and schema, at four characters a token."""
        schema = json.dumps(self.body.get("response_format", ""), separators=(",", ":"))
        return (len(self.instructions) + len(self.text) + len(schema)) // 4

    @cached_property
    def turns(self):
        matches = filter(None, map(_TURN_LINE.fullmatch, self.text.splitlines()))
        return [
            SeenTurn(int(m[1]), m[2] or "user", m[3] and json.loads(m[3]), json.loads(m[4])) for m in matches
        ]

    @cached_property
    def doubts(self):
        """The text of each claim that an arbiter request asks to have checked, by its number."""
        return self.marked(' check "')

    def marked(self, note):
        """The text of each new claim that has this note, such as "(kind?)" or "(forget)", by its number."""
        rows = filter(None, map(_FACT_LINE.match, self.text.splitlines()))
        return {
            int(row[2]): json.loads(row[4])
            for row in rows
            if row[1] == "new" and note in row.string[row.end() :]
        }

    @cached_property
    def pairs(self):
        """What an arbiter request asks about."""
        rows = list(filter(None, map(_FACT_LINE.match, self.text.splitlines())))
        old = {int(row[2]): json.loads(row[4]) for row in rows if row[1] == "old"}
        return [
            SeenPair(int(row[2]), int(number), json.loads(row[4]), old[int(number)])
            for row in rows
            if row[1] == "new"
            for number in (row[3].split(",") if row[3] else old)
        ]


class Hold:
    """Keeps replies back until `release`, which any thread may call."""

    def __init__(self):
        self.reached = threading.Event()
        self._released = concurrent.futures.Future()
        self._released.set_running_or_notify_cancel()

    def release(self):
        if not self._released.done():
            self._released.set_result(None)

    async def wait(self):
        self.reached.set()
        await asyncio.wrap_future(self._released)


@dataclass
class Reply:
    content: str | None = None
    finish_reason: str = "stop"
    refusal: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: dict | str | None = None
    """Sent in place of a completion."""
    hold: Hold | None = None
    delay_seconds: float = 0
    disconnect: bool = False


def claim(turn, text, **fields):
    """A claim about `turn`, with `Claim`'s names for its fields. `date` is written into the text, as a model does."""
    return {"turn": turn.number, "text": text, "kind": "fact", "attribute": "", "value": ""} | fields


def claims_reply(*claims, **options):
    rows = json.dumps({"claims": list(map(_row, claims))}, ensure_ascii=False, separators=(",", ":"))
    return Reply(rows, **options)


def _row(made):
    kind = {"reply": "a", "chat": "s"}.get(made.get("recap")) or made.get("kind", "fact")[0]
    flags = {"retracts": "ended", "adds": "also", "forgets": "forget", "order": "order"}
    tags = [kind, *(tag for name, tag in flags.items() if made.get(name))]
    tags += [str(made["importance"])] if made.get("importance", 3) != 3 else []
    text = f"{made['text']} ({made['date']})" if made.get("date") else made["text"]
    cells = [str(made["turn"]), made.get("tags") or " ".join(tags), text]
    return [*cells, made["attribute"], made.get("value", "")] if made.get("attribute") else cells


def verdicts_reply(*verdicts, **options):
    """Each is (new, old or None, word), numbered as in `Request.pairs`, and then any words that still hold."""
    cells = ((new, word, old, *keeps) for new, old, word, *keeps in verdicts)
    rows = [[str(each) for each in row if each is not None] for row in cells]
    return Reply(json.dumps({"verdicts": rows}, ensure_ascii=False, separators=(",", ":")), **options)


def error_reply(status, message="failed", *, headers=None, **fields):
    return Reply(status=status, headers=headers or {}, body={"error": {"message": message, **fields}})


_SENTENCE_RULES = [
    (r"I (?:no longer|don't) live in", "No longer lives in {}", "home", {"retracts": True}),
    (r"I (?:no longer|don't) work (?:at|for)", "No longer works at {}", "employer", {"retracts": True}),
    (r"I no longer (?:like|love)", "No longer likes {}", "likes", {"retracts": True, "kind": "preference"}),
    (r"I (?:live in|(?:have |just )?moved to)", "Lives in {}", "home", {}),
    (r"I work (?:at|for)", "Works at {}", "employer", {}),
    (r"I work as", "Works as {}", "job", {}),
    (r"(?:My name is|Call me)", "Is called {}", "name", {}),
    (r"I(?:'m| am) allergic to", "Is allergic to {}", "allergy", {}),
    (r"I (?:hate|dislike|can't stand|don't like)", "Dislikes {}", "dislikes", {"kind": "preference"}),
    (r"I (?:like|love|enjoy)", "Likes {}", "likes", {"kind": "preference"}),
    (r"I prefer", "Prefers {}", "likes", {"kind": "preference"}),
    (r"I speak", "Speaks {}", "language", {}),
    (r"I play", "Plays {}", "plays", {}),
    (r"I keep", "Keeps {}", "keeps", {}),
    (r"I (?:have|own)", "Has {}", "has", {}),
    (r"Always", "Always {}", "", {"kind": "instruction"}),
]
_RULES = [
    (re.compile(rf"\b{start} ([^.,;!?\n]{{1,120}}?)(?: now| any ?more)?(?=[.,;!?\n]| and I\b|$)"), *rest)
    for start, *rest in _SENTENCE_RULES
]


def simple_claims(turns):
    """Claims for plain sentences such as "I live in X", "I moved to X" and "I like X"."""
    found = []
    for turn in (turn for turn in turns if turn.role == "user"):
        by_start = {}
        for pattern, text, attribute, fields in _RULES:
            for match in pattern.finditer(turn.content):
                made = claim(turn, text.format(match[1]), attribute=attribute, value=match[1])
                by_start.setdefault(match.start(), made | fields)
        found += [by_start[start] for start in sorted(by_start)]
    return found


def default_script(request, **options):
    """Extracts simple sentences, and finds no two facts related. `options` are those of `Reply`."""
    if request.purpose == "arbiter":
        return verdicts_reply(**options)
    return claims_reply(*simple_claims(request.turns), **options)


def in_turn(*replies, then=default_script):
    """A script that gives each reply once, in order, and then hands over."""
    waiting = list(replies)
    return lambda request: waiting.pop(0) if waiting else then(request)


def hashed_vector(text, size=384):
    """A unit vector that is close to those of texts with the same words."""
    vector = [0.0] * size
    for word in re.findall(r"\w+", text.lower()) or [""]:
        vector[zlib.crc32(word.encode()) % size] += 1
    norm = math.hypot(*vector)
    return [each / norm for each in vector]


def embeddings_reply(request, size=384, **options):
    texts = request.body["input"]
    vectors = [hashed_vector(text, size) for text in ([texts] if isinstance(texts, str) else texts)]
    if request.body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{size}f", *vector)).decode() for vector in vectors]
    data = [{"object": "embedding", "index": index, "embedding": each} for index, each in enumerate(vectors)]
    usage = {"prompt_tokens": 0, "total_tokens": 0}
    return Reply(
        body={"object": "list", "model": request.body["model"], "data": data, "usage": usage}, **options
    )


def _completion(request, reply):
    message = {"role": "assistant", "content": reply.content, "refusal": reply.refusal}
    prompt, completion = request.prompt_tokens, len(reply.content or "") // 4
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.body["model"],
        "service_tier": request.body.get("service_tier", "default"),
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}],
        "usage": {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
        },
    }


class ModelServer:
    """`stop` and then `start` is an outage: the port stays the same."""

    def __init__(self, script=default_script, *, port=0, record=True):
        self.script = script
        self.embedding_script = embeddings_reply
        self.port = port
        self.requests = []
        """Every request in order of arrival, unless `record` is false."""
        self.calls = Counter()
        """Requests by purpose."""
        self.in_flight = 0
        self.peak_in_flight = 0
        self._record = record
        self._thread = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self.port, self._stopping = listener.getsockname()[1], Hold()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(listener)), daemon=True)
        self._thread.start()
        assert self._stopping.reached.wait(30), "the model server did not start"
        return self

    def stop(self):
        if self._thread:
            self._stopping.release()
            self._thread.join()
            self._thread = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    async def _serve(self, listener):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/v1/{endpoint:chat/completions|embeddings}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await self._stopping.wait()
        await runner.cleanup()

    async def _handle(self, http):
        request = Request(
            http.path, {key.lower(): value for key, value in http.headers.items()}, await http.json()
        )
        self.calls[request.purpose] += 1
        if self._record:
            self.requests.append(request)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            reply = (self.embedding_script if request.purpose == "embed" else self.script)(request)
            reply = Reply(reply) if isinstance(reply, str) else reply
            if reply.hold:
                await reply.hold.wait()
            await asyncio.sleep(reply.delay_seconds)
        finally:
            self.in_flight -= 1
        if reply.disconnect:
            http.transport.abort()
        body = _completion(request, reply) if reply.body is None else reply.body
        respond = web.Response if isinstance(body, str) else web.json_response
        text = body if isinstance(body, str) else json.dumps(body)
        return respond(text=text, status=reply.status, headers=reply.headers)
