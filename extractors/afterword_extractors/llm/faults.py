"""What a failed call means, and so what to do next.

A server's error text can echo a user's words. It is read here and goes no further.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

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
    parameter: str = ""
    while_paused: bool = False


_BILLING = re.compile(r"insufficient_quota|credit_balance|spend_limit|usage_limit_exceeded|billing_")
_TOO_LONG = re.compile(
    r"context[_ ](?:length|size|window)|(?:prompt|input) is too long|request too large"
    r"|too many (?:input )?tokens"
)
_FILTERED = re.compile(r"content_filter|responsibleaipolicyviolation|content_policy|invalid_prompt")
_CAP_TOO_LARGE = re.compile(r"max_(?:completion_)?tokens['\"`]? is too large")
_COMPLAINT = re.compile(
    r"support|unknown|unrecogni[sz]ed|not (?:permitted|allowed|available)|invalid|must be"
)
_PARAMETER = re.compile(
    r"max_completion_tokens|max_tokens|response_format|json_schema|json_object|service_tier|temperature"
    r"|(?<=['\"`])store(?=['\"`])|(?<=: )store\b"
)
_PAUSES = {401: "unauthorized", 402: "quota", 404: "not_found"}
_DOUBTS = {403: "unauthorized", 408: "timeout", 503: "busy", 529: "busy"}
_ADVICE = {
    "unauthorized": "refuses the key; check OPENAI_API_KEY",
    "quota": "says that the account is out of credit or over its limit",
    "not_found": "does not know this model or path; check AFTERWORD_MODEL and OPENAI_BASE_URL",
    "bad_request": "refuses every request; check AFTERWORD_MODEL and the server's log",
    "rate_limited": "is limiting the rate of calls",
    "unreachable": "cannot be reached; check OPENAI_BASE_URL",
    "timeout": "does not answer in time",
    "busy": "is overloaded or starting",
}


def explain(fault: Fault, address: str, model: str) -> str:
    advice = _ADVICE.get(fault.reason, "is failing")
    status = f", HTTP {fault.status}" if fault.status else ""
    return f"The model server at {address} (model {model}{status}) {advice}."


def classify(status: int, body: object, headers: Mapping[str, str]) -> Fault:
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {"message": error}
    codes = f"{fields.get('code')} {fields.get('type')} {fields.get('innererror')}"[:500].lower()
    message = str(fields.get("message") or fields.get("detail") or "")[:500].lower()
    wait = _retry_after_seconds(headers)
    if _BILLING.search(codes) or "credit balance is too low" in message:
        return Fault("quota", "pause", status, wait)
    if _CAP_TOO_LARGE.search(message):
        return Fault("parameter", "adapt", status, parameter="output_cap")
    if status == 413 or _TOO_LONG.search(f"{codes} {message}"):
        return Fault("too_long", "split", status)
    if _FILTERED.search(codes):
        return Fault("filtered", "retry", status)
    if status == 429 or "rate_limit" in codes:
        return Fault("rate_limited", "slow", status, wait)
    if status in _PAUSES:
        return Fault(_PAUSES[status], "pause", status, wait)
    if status in (400, 422) and (parameter := _refused_parameter(fields.get("param"), message)):
        return Fault("parameter", "adapt", status, parameter=parameter)
    reason = _DOUBTS.get(status, "bad_request" if 400 <= status < 500 else "server_error")
    return Fault(reason, "diagnose", status, wait)


def _refused_parameter(named: object, message: str) -> str:
    match = _PARAMETER.search(f"'{named}'") or (_COMPLAINT.search(message) and _PARAMETER.search(message))
    if not match:
        return ""
    if match[0].startswith("max_"):
        return "output_cap"
    return "response_format" if match[0].startswith("json_") else match[0]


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
