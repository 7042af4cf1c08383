"""One HTTP call to a server's chat API.

It goes through aiohttp alone. With OpenAI's SDK around it, a call took a fifth of a worker's CPU.
"""

import asyncio
import json
import os
from base64 import b64encode
from typing import Any
from urllib.parse import SplitResult, parse_qs, quote, unquote_to_bytes, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
import msgspec

from afterword_extractors.llm.cap import FIRST_CAP
from afterword_extractors.llm.faults import Fault, classify
from afterword_extractors.llm.payer import current_payer
from afterword_extractors.llm.replies import Completion
from afterword_extractors.llm.settings import FLEX_TIMEOUT_SECONDS, TIMEOUT_SECONDS, ModelSettings

_PATH = "/chat/completions"
_OPENAI = "https://api.openai.com/v1"
_ACCOUNT_VARIABLES = {"Openai-Organization": "OPENAI_ORG_ID", "Openai-Project": "OPENAI_PROJECT_ID"}
_CONNECT_SECONDS = 10
_KEEP_ALIVE_SECONDS = 5


class Endpoint:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        url = urlsplit(settings.base_url or _OPENAI)
        self.address = url.netloc.rpartition("@")[2]
        """The host and port, which hold no secret."""
        # Providers' consoles often show the whole URL of the chat API.
        path = url.path.rstrip("/").removesuffix(_PATH) + _PATH
        self._url = url._replace(netloc=self.address, path=path, fragment="").geturl()
        extra = {name.title(): value.strip() for name, value in settings.extra_headers.items()}
        if settings.api_key and "api-version" in parse_qs(url.query, keep_blank_values=True):
            extra.setdefault("Api-Key", settings.api_key)  # Azure's deployment URLs want the key here.
        self._headers = (
            _usual_headers(url, settings.api_key) | ({} if settings.named else _sdk_headers()) | extra
        )
        # A redirect to another host would carry along every header but `Authorization`.
        self._follows_redirects = not extra
        self._proxy = _proxy(url.scheme, self.address)
        self._session: aiohttp.ClientSession | None = None

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    def timeout_seconds(self, body: dict[str, Any], cap: int | None) -> float:
        """Unless set, it allows for the flex tier's queue and for a raised output cap."""
        least = FLEX_TIMEOUT_SECONDS if body.get("service_tier") == "flex" else TIMEOUT_SECONDS
        return self._settings.timeout_seconds or max(least, TIMEOUT_SECONDS * (cap or 0) / FIRST_CAP)

    async def post(self, body: dict[str, Any], cap: int | None) -> Completion | Fault:
        settings, headers = self._settings, self._headers
        if tenant_id := current_payer().tenant_id:
            if settings.tenant_header:
                headers = headers | {settings.tenant_header.title(): quote(tenant_id, safe="")}
            if settings.tenant_field:
                body = body | {settings.tenant_field: tenant_id}
        content = json.dumps(body, separators=(",", ":")).encode()
        try:
            async with asyncio.timeout(self.timeout_seconds(body, cap)):
                response, raw = await self._send(content, headers)
            if response.status >= 300:
                return classify(response.status, _json_or_text(raw), response.headers)
            return msgspec.json.decode(raw, type=Completion, strict=False)
        except aiohttp.ClientError:  # The timeout on connecting is one.
            return Fault("unreachable", "diagnose")
        except TimeoutError:
            return Fault("timeout", "diagnose")
        except (ValueError, RecursionError):
            return Fault("server_error", "diagnose", 200)

    async def _send(self, content: bytes, headers: dict[str, str]) -> tuple[aiohttp.ClientResponse, bytes]:
        self._session = self._session or _new_session(self._url)
        async with self._session.post(
            self._url,
            data=content,
            headers=headers,
            proxy=self._proxy,
            allow_redirects=self._follows_redirects,
        ) as response:
            return response, await response.read()


def _new_session(url: str) -> aiohttp.ClientSession:
    """The caller limits the calls in flight. Certificates are trusted as OpenAI's SDK trusts them."""
    ssl = httpx2.create_ssl_context() if url.startswith("https:") else True
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=ssl)
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS)
    return aiohttp.ClientSession(connector=connector, timeout=timeout)


def _usual_headers(url: SplitResult, api_key: str | None) -> dict[str, str]:
    """A login in the URL takes the key's place."""
    authorization = f"Bearer {api_key or 'unused'}"
    if url.username is not None:
        login = b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()
        authorization = f"Basic {login}"
    return {"Accept": "application/json", "Content-Type": "application/json", "Authorization": authorization}


def _sdk_headers() -> dict[str, str]:
    """Those that OpenAI's SDK takes from the environment."""
    account = {name: os.environ[each] for name, each in _ACCOUNT_VARIABLES.items() if os.environ.get(each)}
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
    custom = {name.strip().title(): value.strip() for name, colon, value in lines if colon}
    return account | custom


def _proxy(scheme: str, address: str) -> str | None:
    """From the environment, once. aiohttp's own look-up takes a thread for each call."""
    proxies = {} if proxy_bypass(address) else getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _json_or_text(raw: bytes) -> object:
    try:
        return json.loads(raw)
    except (ValueError, RecursionError):
        return raw.decode(errors="replace")
