"""The counting model server's scripts. Every system gets the same facts, each in its own reply format."""

import base64
import json
import os
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from tests.support.model_server import Reply, claim, claims_reply, verdicts_reply

CHARACTERS_PER_TOKEN = 4
PROMPT_PRICE, REPLY_PRICE = 0.25, 2
"""Dollars a million tokens."""
REPLIES_PER_RECAP, REPLY_RECAP_CHARACTERS, SUMMARY_CHARACTERS = 3, 145, 125
"""What a capable model wrote for 30 of PrefEval's chats. Only Afterword asks for recaps, so only it pays for them."""
_AT_STAKE = re.compile(r'^new (\d+)[^"]*"(?:[^"\\]|\\.)*"[^"]*? vs old ([\d,]+)', re.MULTILINE)


class Fact(NamedTuple):
    text: str
    said: str
    """The content of the turn that it comes from."""


class Bill:
    """Gives each fact once, in answer to the first request that holds its turn, and counts what is sent."""

    def __init__(self, facts, recaps=False):
        self._recaps = recaps
        self.counts, self.embedded, self.fixed_prefix = Counter(), Counter(), None
        self._facts = list(facts)

    def __call__(self, request):
        body = request.body
        schemas = [body[name] for name in ("tools", "response_format") if name in body]
        prompt = "".join([*map(_compact, schemas), *(each["content"] or "" for each in body["messages"])])
        if request.purpose == "arbiter":
            reply = agreeing(request)
        else:
            reply = self._extraction(request, prompt)
            self.fixed_prefix = os.path.commonprefix([self.fixed_prefix or prompt, prompt])  # noqa: RUF071
        prompt_tokens = len(prompt) / CHARACTERS_PER_TOKEN
        reply_tokens = len(_compact(json.loads(reply.content))) / CHARACTERS_PER_TOKEN
        dollars = (prompt_tokens * PROMPT_PRICE + reply_tokens * REPLY_PRICE) / 1e6
        self.counts.update(calls=1, prompt_tokens=prompt_tokens, reply_tokens=reply_tokens, dollars=dollars)
        if request.purpose == "arbiter":
            self.counts["arbiter_dollars"] += dollars
        return reply

    def _extraction(self, request, prompt):
        if turns := {turn.content: turn for turn in request.turns}:
            facts = self._take(turns)
            recaps = recaps_of(request.turns) if self._recaps else []
            return claims_reply(*(claim(turns[each.said], each.text) for each in facts), *recaps)
        facts = self._take(prompt)
        if "tools" in request.body:
            return _tool_calls(request, [json.dumps({"content": each.text}) for each in facts])
        return Reply(
            json.dumps({"memory": [{"id": str(n), "text": each.text} for n, each in enumerate(facts)]})
        )

    def _take(self, shown):
        taken = [fact for fact in self._facts if fact.said in shown]
        self._facts = [fact for fact in self._facts if fact not in taken]
        self.counts["facts"] += len(taken)
        return taken

    def embeddings(self, embedder):
        """The script for embedding requests."""

        def script(request):
            texts = request.body["input"]
            self.counts["embedding_calls"] += 1
            self.embedded.update(texts)
            return _Embedding(embedder, request).reply

        return script


class _Embedding:
    """A reply that is held until its vectors are ready, since a script must not block."""

    def __init__(self, embedder, request):
        self._embedder, self._request, self.reply = embedder, request, Reply(hold=self)

    async def wait(self):
        body = self._request.body
        vectors = np.array(await self._embedder.embed(body["input"]))
        if body.get("encoding_format") == "base64":
            rows = [base64.b64encode(row.tobytes()).decode() for row in vectors.astype("<f4")]
        else:
            rows = vectors.round(9).tolist()
        self.reply.body = {"data": [{"index": index, "embedding": row} for index, row in enumerate(rows)]}


def recaps_of(turns):
    replies = [turn for turn in turns if turn.role == "assistant"][::REPLIES_PER_RECAP]
    said = [turn for turn in turns if turn.role == "user"]
    summary = _cut(" ".join(turn.content for turn in said), SUMMARY_CHARACTERS)
    return [
        *(claim(turn, _cut(turn.content, REPLY_RECAP_CHARACTERS), recap="reply") for turn in replies),
        *(claim(turn, summary, recap="chat") for turn in said[-1:]),
    ]


def _cut(text, characters):
    return text if len(text) <= characters else text[:characters].rpartition(" ")[0]


def agreeing(request, **options):
    """Each answer that the arbiter is told to give: yes to a doubtful claim, and both to a pair at stake."""
    pairs = [(int(new), int(old)) for new, olds in _AT_STAKE.findall(request.text) for old in olds.split(",")]
    checks = [(new, None, "yes") for new in request.doubts]
    checks += [(new, None, "style") for new in request.marked("(kind?)")]
    return verdicts_reply(*checks, *((*pair, "both") for pair in pairs), **options)


def _tool_calls(request, arguments):
    calls = [
        {"id": f"call-{number}", "type": "function", "function": {"name": "Memory", "arguments": each}}
        for number, each in enumerate(arguments)
    ]
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "stop"}
    body = {
        "id": "scripted",
        "object": "chat.completion",
        "model": request.body["model"],
        "choices": [choice],
    }
    return Reply(f"[{','.join(arguments)}]", body=body)


def _compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
