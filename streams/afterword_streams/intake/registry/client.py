"""Fetching schemas from the registry. A topic's id always names the same schema, so each is fetched once."""

import asyncio
import importlib
import re
import ssl
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx2
import msgspec

from afterword.errors import Rejected, Unavailable
from afterword_sinks.urls import without_credentials
from afterword_streams.intake.registry.framing import Decoded

CACHED_SCHEMAS = 1000
MAX_REFERENCES = 100
TIMEOUT_SECONDS = 10
_OWN_ERROR = re.compile(rb'"error_code"\s*:\s*\d{5}')
"""A registry adds two digits to the HTTP status when it is a schema, subject or version that it lacks."""
_CONTEXT = re.compile(r":\.[^:]*:")
"""How a subject outside the default context begins."""

Decode = Callable[[bytes], Decoded]
"""From a record's payload to JSON. Raises `Rejected`."""
Wanted = tuple[str, str]
"""A schema's path, and the subject of the topic that names it. An id is unique only within a schema context."""
Decoders = dict[Wanted, Decode | Rejected]
"""How to read a schema's records, or why they cannot be read."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    subject: str | None = None
    schema_type: str | None = None
    references: list[_Reference] | None = None


@dataclass
class SchemaRegistry:
    url: str = field(repr=False)
    login: tuple[str, str] | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    _known: dict[Wanted, Decode] = field(default_factory=dict)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def name(self) -> str:
        return f"the schema registry at {without_credentials(self.url)}"

    async def decoders(self, wanted: Collection[Wanted]) -> Decoders:
        """Raises `Unavailable`. A schema that cannot be had is asked for again by the next call."""
        found: Decoders = {each: self._known[each] for each in wanted if each in self._known}
        if missing := [each for each in wanted if each not in found]:
            async with self._lock, self._connect() as http:
                for each in missing:
                    try:
                        found[each] = self._known.get(each) or await self._load(http, *each)
                    except Rejected as error:
                        found[each] = error.with_traceback(None)
        return found

    async def check(self) -> None:
        """Raises `Unavailable` unless the address answers as a registry does."""
        async with self._connect() as http:
            await self._require_registry(http)

    async def _require_registry(self, http: httpx2.AsyncClient) -> None:
        response = await self._get(http, "schemas/types")
        if response.status_code == 403:
            raise Unavailable(f"{self.name} refused the login (HTTP 403)")
        if not response.is_success:
            raise Unavailable(
                f"{self.name} has no such path; it is down behind a proxy, or is not the address that producers use"
            )

    def _connect(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            base_url=self.url, auth=self.login, verify=self.tls or True, timeout=TIMEOUT_SECONDS
        )

    async def _load(self, http: httpx2.AsyncClient, path: str, subject: str) -> Decode:
        try:
            schema = await self._schema(http, path, subject=subject)
        except Rejected:  # Subjects may be named after records, and not after the topic.
            schema = await self._schema(http, path)
        imports: dict[str, str] = {}
        await self._add_references(http, schema, imports, set())
        self._known[path, subject] = decode = await asyncio.to_thread(_decoder, path, schema, imports)
        if len(self._known) > CACHED_SCHEMAS:
            del self._known[next(iter(self._known))]
        return decode

    async def _add_references(
        self, http: httpx2.AsyncClient, schema: _Schema, imports: dict[str, str], seen: set[str]
    ) -> None:
        for each in schema.references or ():
            if each.name not in seen and schema.schema_type != "JSON":
                if len(seen) >= MAX_REFERENCES:
                    raise Rejected("bad_schema", f"the schema refers to more than {MAX_REFERENCES} others")
                seen.add(each.name)
                context = _CONTEXT.match(each.subject) is None and _CONTEXT.match(schema.subject or "")
                subject = (context[0] if context else "") + each.subject
                path = f"subjects/{quote(subject, safe='')}/versions/{each.version}"
                other = await self._schema(http, path, deleted="true")
                await self._add_references(http, other, imports, seen)
                imports[each.name] = other.schema

    async def _schema(self, http: httpx2.AsyncClient, path: str, **query: str) -> _Schema:
        response = await self._get(http, path, **query)
        if response.status_code == 403:
            if not (self._known and _OWN_ERROR.search(response.content)):
                await self._require_registry(http)
            raise Rejected("forbidden_schema", f"{self.name} does not let this login read {path}")
        if not response.is_success:
            if not _OWN_ERROR.search(response.content):  # A proxy with no server behind it answers 404 too.
                await self._require_registry(http)
            raise Rejected("unknown_schema", f"{self.name} has no {path}")
        try:
            return msgspec.json.decode(response.content, type=_Schema)
        except msgspec.DecodeError:
            raise Unavailable(f"{self.name} answered with something that is no schema") from None

    async def _get(self, http: httpx2.AsyncClient, path: str, **query: str) -> httpx2.Response:
        try:
            response = await http.get(path, params=query)
        except httpx2.HTTPError as error:
            raise Unavailable(f"cannot reach {self.name} ({type(error).__name__})") from None
        status = response.status_code
        if status == 401:
            raise Unavailable(f"{self.name} refused the login (HTTP {status})")
        if status not in (200, 400, 403, 404, 422):
            raise Unavailable(f"{self.name} is busy or down (HTTP {status})")
        return response


def _decoder(path: str, schema: _Schema, imports: dict[str, str]) -> Decode:
    """No message of a library's is passed on, since it may quote the record."""
    kind = (schema.schema_type or "AVRO").lower()
    if kind == "json":
        return Decoded
    if kind not in ("avro", "protobuf"):
        raise Rejected("bad_schema", f"{path} is neither Avro, Protobuf nor JSON")
    try:
        module = importlib.import_module(f"{__package__}.{kind}")
        to_json: Decode = module.decoder(schema.schema, imports)
    except ImportError:
        raise Rejected(kind, f"{path} needs a library: pip install 'afterword[{kind}]'") from None
    except Exception as error:
        raise Rejected("bad_schema", f"{path} cannot be used ({type(error).__name__})") from None

    def decode(payload: bytes) -> Decoded:
        try:
            return to_json(payload)
        except Rejected:
            raise
        except Exception:
            raise Rejected("bad_record", f"the record does not fit its schema, {path}") from None

    return decode
