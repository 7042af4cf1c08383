"""What a failed call means, and so what to do next.

A server's error text can echo a user's words. It is read here and goes no further.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, Literal

MAX_RETRY_AFTER_SECONDS = 3600.0

Remedy = Literal["retry", "split", "adapt", "slow", "pause", "diagnose"]
"""`diagnose`: either the server or this one request is at fault, and only another call can tell."""


@dataclass(frozen=True)
class Fault:
    reason: str
    """A fixed word, safe as a metric label."""
    remedy: Remedy
    status: int | None = None
    retry_after_seconds: float | None = None
    complaint: "Complaint | None" = None
    while_paused: bool = False


@dataclass(frozen=True)
class Complaint:
    """What an error says about a request's parameters."""

    named: Mapping[str, str] = field(default_factory=dict)
    """The parameters that may be at fault, likeliest first, each with the word of the message that names it."""
    figures: tuple[int, ...] = ()
    """The numbers in the message, but for an HTTP status that a gateway quotes."""
    efforts: tuple[str, ...] = ()
    context_tokens: int | None = None


_BILLING = re.compile(r"insufficient_quota|credit_balance|spend_limit|usage_limit_exceeded|billing_")
_TOO_LONG = re.compile(
    r"context[_ ](?:length|size|window|limit)|(?:prompt|input) is too long|request too large"
    r"|too many (?:input )?tokens"
)
_FILTERED = re.compile(r"content_filter|responsibleaipolicyviolation|content_policy|invalid_prompt")
_CONTEXT_TOKENS = re.compile(r"context[_ ](?:length|size|window|limit)[a-z (]{1,12}(\d{3,9})\b")
_COUNTS_OUTPUT = re.compile(r"output|completion|max_(?:new_)?tokens")
_WANTS_MORE = re.compile(r"reached|higher|increase")
_FIGURE = re.compile(r"(?<![\w.-])\d{1,9}(?![\w-])")
EFFORTS = ("none", "minimal", "low", "medium", "high")
PARAMETER_NAMES = {
    "output_cap": re.compile(r"max_?(?:completion_|output_?|new_)?tokens"),
    "temperature": re.compile(r"temperature"),
    "response_format": re.compile(
        r"response[_ ]?(?:format|schema)|json_schema|json_object|output_config\.format"
    ),
    "store": re.compile(r"\bstore\b"),
    "service_tier": re.compile(r"service[_ ]tier|\bflex\b"),
    "prompt_cache_options": re.compile(r"prompt_cache_options"),
    "reasoning_effort": re.compile(r"reasoning|effort|\bthink"),
}
"""Each parameter under its own name, and those of the providers that servers pass it on to."""
_PAUSES = {401: "unauthorized", 402: "quota", 404: "not_found"}
_DOUBTS = {403: "unauthorized", 408: "timeout", 503: "busy", 529: "busy"}
_ADVICE = {
    "unauthorized": "refuses the key; check OPENAI_API_KEY",
    "quota": "says that the account is out of credit or over its limit",
    "not_found": "does not know this model or path; check AFTERWORD_MODEL and OPENAI_BASE_URL",
    "bad_request": "refuses every request; check AFTERWORD_MODEL, any extra body and the server's log",
    "refused_setting": "refuses a parameter; check AFTERWORD_MODEL_REASONING_EFFORT and AFTERWORD_MODEL_EXTRA_BODY",
    "rate_limited": "is limiting the rate of calls",
    "unreachable": "cannot be reached; check OPENAI_BASE_URL",
    "timeout": "does not answer in time",
    "busy": "is overloaded or starting",
}


def explain(fault: Fault, address: str, model: str, endpoint: str | None = None) -> str:
    advice = _ADVICE.get("refused_setting" if fault.complaint else fault.reason, "is failing")
    if endpoint and "; check" in advice:
        advice = f"{advice.partition('; check')[0]}; check the tenant's model and [endpoints.{endpoint}]"
    status = f", HTTP {fault.status}" if fault.status else ""
    return f"The model server at {address} (model {model}{status}) {advice}."


def classify(status: int, body: object, headers: Mapping[str, str]) -> Fault:
    fields = _error_fields(body)
    if status == 200 and fields.get("code") in range(400, 600):  # A gateway passes on its provider's status.
        status = int(fields["code"])
    codes = f"{fields.get('code')} {fields.get('type')} {fields.get('innererror')}"[:500].lower()
    message = _message(fields)
    wait = _retry_after_seconds(headers)
    if _BILLING.search(codes) or "credit balance is too low" in message:
        return Fault("quota", "pause", status, wait)
    if status == 413 or _TOO_LONG.search(f"{codes} {message}"):
        return Fault("too_long", "split", status, complaint=_about_context(message))
    if _FILTERED.search(codes):
        return Fault("filtered", "retry", status)
    if status == 429 or "rate_limit" in codes:
        return Fault("rate_limited", "slow", status, wait)
    if status in _PAUSES:
        return Fault(_PAUSES[status], "pause", status, wait)
    if status in (400, 422) and (complaint := _about_parameters(fields.get("param"), message)):
        if "output_cap" in complaint.named and _WANTS_MORE.search(message) and not complaint.figures:
            return Fault("cut_off", "split", status, complaint=complaint)
        return Fault("parameter", "adapt", status, complaint=complaint)
    reason = _DOUBTS.get(status, "bad_request" if 400 <= status < 500 else "server_error")
    return Fault(reason, "diagnose", status, wait)


def _error_fields(body: object) -> dict[str, Any]:
    if isinstance(body, list) and body:  # As Gemini wraps it.
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def _message(fields: dict[str, Any]) -> str:
    """With the provider's own error, which OpenRouter keeps apart."""
    metadata = fields.get("metadata")
    provider = metadata.get("raw", "") if isinstance(metadata, dict) else ""
    return f"{fields.get('message') or fields.get('detail') or ''} {provider}"[:1000].lower()


def _about_context(message: str) -> Complaint | None:
    """Some servers count the output cap against the context, so that a lower cap may fit."""
    if not _COUNTS_OUTPUT.search(message):
        return None
    stated = _CONTEXT_TOKENS.search(message)
    return Complaint(context_tokens=int(stated[1]) if stated else None)


def _about_parameters(param: object, message: str) -> Complaint | None:
    named = {name: "" for name, names in PARAMETER_NAMES.items() if names.search(str(param).lower())}
    if not named:
        found = {name: match for name, names in PARAMETER_NAMES.items() if (match := names.search(message))}
        # Reasoning is often named as the cause for refusing something else.
        order = sorted(found, key=lambda name: (name == "reasoning_effort", found[name].start()))
        named = {name: found[name][0] for name in order}
    figures = tuple(int(each) for each in _FIGURE.findall(message) if each not in ("400", "422"))
    efforts = tuple(effort for effort in EFFORTS if re.search(rf"\b{effort}\b", message))
    return Complaint(named, figures, efforts) if named else None


def _retry_after_seconds(headers: Mapping[str, str]) -> float | None:
    stated = headers.get("retry-after", "")
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif "GMT" in stated:  # Measured on the server's own clock, so skew does not matter.
            seconds = (parsedate_to_datetime(stated) - parsedate_to_datetime(headers["date"])).total_seconds()
        else:
            seconds = float(stated)
    except (ValueError, KeyError, TypeError):
        return None
    return min(max(seconds, 0.0), MAX_RETRY_AFTER_SECONDS) if math.isfinite(seconds) else None
