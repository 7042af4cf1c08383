"""The body of a request, in the form that one model's server accepts."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from afterword_extractors.llm.cap import OutputCap
from afterword_extractors.llm.faults import EFFORTS, PARAMETER_NAMES, Complaint
from afterword_extractors.llm.settings import ModelSettings

OPTIONAL = ("prompt_cache_options", "service_tier", "reasoning_effort", "store", "temperature")
"""The parameters that a request can do without, the least widely known first."""
_LAST_EFFORT_TRIED = EFFORTS.index("low")
"""A higher one is sent only if the server lists it, since it is hardly less than a model's default."""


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


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    cap: int | None
    """None if the body has no cap, or the operator's own."""
    forms: dict[str, int]
    """The parameters that the dialect chose, each with the number of its form."""


class Dialect:
    """Each parameter has a few forms, best first. Once the server refuses one, the next is always used.

    What the operator has set is sent as it is, and never adapted.
    """

    def __init__(self, settings: ModelSettings) -> None:
        self.cap = OutputCap(settings.max_output_tokens)
        self._flex = settings.flex
        effort = {"reasoning_effort": settings.reasoning_effort} if settings.reasoning_effort else {}
        given = {**effort, **settings.extra_body}
        self._given = {name: value for name, value in given.items() if value is not None}
        self._set_by_operator = {
            name for name, names in PARAMETER_NAMES.items() if any(map(names.match, given))
        }
        self._refusals: Counter[str] = Counter()

    @property
    def asks_for_flex(self) -> bool:
        return (
            self._flex and not self._refusals["service_tier"] and "service_tier" not in self._set_by_operator
        )

    def request(self, question: Question, *, retry: bool = False, without: tuple[str, ...] = ()) -> Request:
        body: dict[str, Any] = {
            "model": question.model,
            "messages": [
                {"role": "system", "content": question.instructions},
                {"role": "user", "content": question.text},
            ],
        }
        cap, chosen = self.cap.beside(question.instructions, question.text), {}
        for parameter, forms in self._forms(question, retry, cap).items():
            refused = self._refusals[parameter]
            if refused < len(forms) and parameter not in without and parameter not in self._set_by_operator:
                body |= forms[refused]
                chosen[parameter] = refused
        return Request(body | self._given, cap if "output_cap" in chosen else None, chosen)

    def adapt(self, question: Question, sent: Request, complaint: Complaint) -> bool:
        """Notes that the server refused a parameter. Returns whether the next request will differ."""
        for parameter, word in complaint.named.items():
            echoed = word and word in question.text.lower()  # The error may only be quoting a user.
            if parameter in sent.forms and not echoed:
                if parameter != "output_cap" or not self.cap.lower_below(sent.cap or 0, complaint.figures):
                    self.refuse(parameter, sent, complaint.efforts)
                return True
        return False

    def refuse(self, parameter: str, sent: Request, efforts_named: tuple[str, ...] = ()) -> None:
        """Calls that were refused the same form move on by one form between them."""
        form = sent.forms[parameter] + 1
        if parameter == "reasoning_effort":
            listed = [index for index in map(EFFORTS.index, efforts_named) if index >= form]
            form = min(listed, default=form if form <= _LAST_EFFORT_TRIED else len(EFFORTS))
        self._refusals[parameter] = max(self._refusals[parameter], form)

    def has_changed_since(self, sent: Request) -> bool:
        return any(self._refusals[parameter] != form for parameter, form in sent.forms.items())

    def _forms(self, question: Question, retry: bool, cap: int | None) -> dict[str, list[dict[str, Any]]]:
        schema = {"name": question.key, "strict": True, "schema": question.schema}
        return {
            # Servers that dislike `max_tokens` say so, while some ignore the newer name in silence.
            "output_cap": [{"max_tokens": cap}, {"max_completion_tokens": cap}] if cap else [],
            # At zero, a retry would get the same bad reply.
            "temperature": [{"temperature": 0.5 if retry else 0}],
            "response_format": [
                {"response_format": {"type": "json_schema", "json_schema": schema}},
                {"response_format": {"type": "json_object"}},
            ],
            "store": [{"store": False}],
            "service_tier": [{"service_tier": "flex"}] if self._flex else [],
            "reasoning_effort": [{"reasoning_effort": effort} for effort in EFFORTS],
            # By default OpenAI writes each prompt to its cache at a premium, and no transcript comes twice.
            "prompt_cache_options": [{"prompt_cache_options": {"mode": "explicit"}}],
        }
