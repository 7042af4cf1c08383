"""An example of each request, which `/docs` shows and can send as it stands."""

from typing import Any

_SCOPE = {"tenant_id": "acme", "user_id": "u1"}
_PARAMETERS = _SCOPE | {
    "session_id": "s1",
    "from_user_id": "guest-17",
    "id": "0b9c1c2e-6a51-4d7e-9f0a-3c5d8e7f1a24",
}
_OWN_PARAMETERS = {"get_page": {"id": "index"}}
_BODIES = {
    "publish": [
        _SCOPE | {"session_id": "s1", "turn_id": "t1", "role": "user", "content": "I moved to Berlin."},
        _SCOPE | {"session_id": "s1", "type": "close"},
    ],
    "search": {"query": "Where do I live?", "limit": 5},
    "context": {"query": "Find me a table for dinner.", "max_tokens": 800},
    "set_tenant": {"set": {"daily_tokens": 2_000_000}, "unset": ["paused"]},
    "remember": {"content": "I am allergic to shellfish."},
    "correct": {"content": "I live in Potsdam."},
}


def add_examples(schema: dict[str, Any]) -> None:
    """Optional parameters get none, because the viewer would send it."""
    for operation in (each for path in schema["paths"].values() for each in path.values()):
        name = operation["operationId"]
        values = _PARAMETERS | _OWN_PARAMETERS.get(name, {})
        for parameter in operation.get("parameters", ()):
            if parameter["required"] and parameter["name"] in values:
                parameter["example"] = values[parameter["name"]]
        if name in _BODIES:
            operation["requestBody"]["content"]["application/json"]["example"] = _BODIES[name]
