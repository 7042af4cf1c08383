"""One HTTP call to a server's chat API."""

import asyncio
import json
from base64 import b64encode
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote_to_bytes, urlsplit

import msgspec
import openai

from afterword_extractors.llm.cap import FIRST_CAP
from afterword_extractors.llm.faults import Fault, classify
from afterword_extractors.llm.replies import Completion
from afterword_extractors.llm.settings import FLEX_TIMEOUT_SECONDS, TIMEOUT_SECONDS, ModelSettings

_PATH = "/chat/completions"


class Endpoint:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        url = urlsplit(settings.base_url or "")
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        headers = {name.title(): value.strip() for name, value in settings.extra_headers.items()}
        if settings.api_key and "api-version" in query:  # Azure's deployment URLs want the key here.
            headers.setdefault("Api-Key", settings.api_key)
        self._sdk = openai.AsyncOpenAI(
            base_url=_base(url) or None,
            default_query=query,
            default_headers=_basic_auth(url) | headers,
            api_key=settings.api_key or "unused",  # Local servers need none, and the SDK insists.
            max_retries=0,
            # The default transport scans its whole pool on every call, which halves throughput at 200 calls.
            # A redirect to another host would carry along every header but `Authorization`.
            http_client=openai.DefaultAioHttpClient(follow_redirects=not headers),
            timeout=openai.Timeout(None, connect=10),
        )

    @property
    def address(self) -> str:
        """The host and port, which hold no secret."""
        return self._sdk.base_url.netloc.decode()

    async def aclose(self) -> None:
        await self._sdk.close()

    def timeout_seconds(self, body: dict[str, Any], cap: int | None) -> float:
        """Unless set, it allows for the flex tier's queue and for a raised output cap."""
        least = FLEX_TIMEOUT_SECONDS if body.get("service_tier") == "flex" else TIMEOUT_SECONDS
        return self._settings.timeout_seconds or max(least, TIMEOUT_SECONDS * (cap or 0) / FIRST_CAP)

    async def post(self, body: dict[str, Any], cap: int | None) -> Completion | Fault:
        content = json.dumps(body, separators=(",", ":")).encode()
        try:
            async with asyncio.timeout(self.timeout_seconds(body, cap)):
                # The typed method spends more CPU on checking a request and its reply than on sending it.
                raw = await self._sdk.post(_PATH, content=content, cast_to=bytes)
            return msgspec.json.decode(raw, type=Completion, strict=False)
        except openai.APIStatusError as error:
            return classify(error.status_code, error.body, error.response.headers)
        except TimeoutError:
            return Fault("timeout", "diagnose")
        except openai.APIConnectionError:  # The SDK's own timeout, on connecting, is one.
            return Fault("unreachable", "diagnose")
        except (ValueError, RecursionError):
            return Fault("server_error", "diagnose", 200)


def _base(url: SplitResult) -> str:
    """Providers' consoles often show the whole URL of the chat API."""
    path = url.path.rstrip("/").removesuffix(_PATH)
    return url._replace(netloc=url.netloc.rpartition("@")[2], path=path, query="", fragment="").geturl()


def _basic_auth(url: SplitResult) -> dict[str, str]:
    """A user and password in the URL move to a header, since the transport refuses to send both."""
    if url.username is None:
        return {}
    login = b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()
    return {"Authorization": f"Basic {login}"}
