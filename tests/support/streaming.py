"""A streamed chat completion, for the scripted model to answer with."""

import json

from tests.support.model_server import Reply


def streamed(*deltas):
    """Each is a delta, or the text of one. The last chunk has no choice, as when usage is asked for."""
    deltas = [
        {"role": "assistant"},
        *({"content": each} if isinstance(each, str) else each for each in deltas),
    ]
    choices = [[{"index": 0, "delta": each}] for each in deltas]
    choices += [[{"index": 0, "delta": {}, "finish_reason": "stop"}], []]
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    events = [*(json.dumps(chunk | {"choices": each}) for each in choices), "[DONE]"]
    return Reply(body="".join(f"data: {each}\n\n" for each in events))
