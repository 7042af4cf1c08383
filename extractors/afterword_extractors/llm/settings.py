"""Which server to call, and how."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from afterword.errors import Misconfigured
from afterword_extractors.llm.usage import Price

TIMEOUT_SECONDS = 120
FLEX_TIMEOUT_SECONDS = 900
_OWN_FIELDS = ("model", "messages", "stream")
_OWN_HEADERS = ("authorization", "api-key", "host", "content-", "transfer-encoding")
_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)


@dataclass(frozen=True)
class ModelSettings:
    """A timeout, cap or effort that is None is fitted to the model."""

    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    concurrency: int = 16
    max_calls: int = 6
    timeout_seconds: float | None = None
    max_output_tokens: int | None = None
    flex: bool = False
    backfill_flex: bool = True
    prices: Mapping[str, Price] = field(default_factory=dict)
    backoff_seconds: float = 0.2
    max_backoff_seconds: float = 15
    reasoning_effort: str | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    extra_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    tenant_header: str | None = None
    tenant_field: str | None = None
    endpoints: Mapping[str, "ModelSettings"] = field(default_factory=dict)
    """Other servers, by the name that a policy gives."""
    named: bool = False
    """True for one of those. It is sent nothing from the variables of OpenAI's SDK."""

    def __post_init__(self) -> None:
        for name in ("concurrency", "max_calls", "timeout_seconds", "max_output_tokens", "backoff_seconds"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise Misconfigured(f"the model setting {name} must be above 0")
        if self.base_url and not self.base_url.lower().startswith(("http://", "https://")):
            raise Misconfigured("OPENAI_BASE_URL must start with http:// or https://")
        if self.base_url and not _is_well_formed(self.base_url):
            raise Misconfigured(
                "OPENAI_BASE_URL has a bad host or port; percent-encode any user and password"
            )
        if own := [name for name in _OWN_FIELDS if name in self.extra_body]:
            raise Misconfigured(f"AFTERWORD_MODEL_EXTRA_BODY cannot set {', '.join(own)}")
        if self.tenant_field in _OWN_FIELDS:
            raise Misconfigured(f"AFTERWORD_MODEL_TENANT_FIELD cannot be {self.tenant_field}")
        if (self.tenant_header or "").lower().startswith(_OWN_HEADERS):
            raise Misconfigured(f"AFTERWORD_MODEL_TENANT_HEADER cannot be {self.tenant_header}")
        if not all(_is_header(name, value) for name, value in self.extra_headers.items()):
            raise Misconfigured(
                "AFTERWORD_MODEL_EXTRA_HEADERS takes plain names, with values on one line in ASCII"
            )


def _is_header(name: str, value: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name)) and value.isascii() and value.strip().isprintable()


def _is_well_formed(url: str) -> bool:
    """Also refuses a password with an unescaped `/` or `#`.

    The part of it before that sign would be read as the port, and would then appear in error messages.
    """
    try:
        parts = urlsplit(url)
        cut_short = ":" in parts.netloc and "@" not in parts.netloc and re.search(r"[^/]@", url)
        return bool(parts.hostname and parts.port != 0 and not cut_short)
    except ValueError:
        return False
