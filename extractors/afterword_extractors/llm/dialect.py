"""The body of a request, in the form that one model's server accepts."""

from collections import Counter
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Question:
    """A request whose answer is a JSON object with one list, under `key`."""

    purpose: str
    model: str
    instructions: str
    text: str
    key: str
    item_fields: dict[str, Any]
    """The JSON schema of each field of an item."""
    harmless_text: str
    """Stands in for `text` in a call that only checks the server. It holds no user's words."""

    @property
    def schema(self) -> dict[str, Any]:
        return _strict_object({self.key: {"type": "array", "items": _strict_object(self.item_fields)}})


def _strict_object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


class Dialect:
    """Each parameter has a few forms, best first. Once the server refuses one, the next is always used."""

    def __init__(self, max_output_tokens: int, flex: bool) -> None:
        self._cap = max_output_tokens
        self._flex = flex
        self.refusals: Counter[str] = Counter()

    def body(self, question: Question, *, retry: bool) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": question.model,
            "messages": [
                {"role": "system", "content": question.instructions},
                {"role": "user", "content": question.text},
            ],
        }
        for parameter, forms in self._forms(question, retry).items():
            if (refused := self.refusals[parameter]) < len(forms):
                body |= forms[refused]
        return body

    def adapt(self, question: Question, parameter: str, refusals_at_start: Counter[str]) -> bool:
        """Notes that the server refused a parameter. Returns whether the next request will differ."""
        if parameter in question.text.lower():  # The error may only be echoing a user.
            return False
        refused = refusals_at_start[parameter]
        if refused >= len(self._forms(question, False).get(parameter, ())):
            return False
        self.refusals[parameter] = max(self.refusals[parameter], refused + 1)
        return True

    def _forms(self, question: Question, retry: bool) -> dict[str, list[dict[str, Any]]]:
        schema = {"name": question.key, "strict": True, "schema": question.schema}
        return {
            # Servers that dislike `max_tokens` say so, while some ignore the newer name in silence.
            "output_cap": [{"max_tokens": self._cap}, {"max_completion_tokens": self._cap}],
            # At zero, a retry would get the same bad reply.
            "temperature": [{"temperature": 0.5 if retry else 0}],
            "response_format": [
                {"response_format": {"type": "json_schema", "json_schema": schema}},
                {"response_format": {"type": "json_object"}},
            ],
            "store": [{"store": False}],
            "service_tier": [{"service_tier": "flex"}] if self._flex else [],
        }
