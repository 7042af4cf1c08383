"""Settings of the input topics."""

import ssl
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, SecretStr, StringConstraints, field_validator

from afterword.errors import Misconfigured
from afterword_core.labels import MAX_TAG_KEY_CHARACTERS
from afterword_service.app.plugins import PluginDecoder
from afterword_service.settings.origins import reveal
from afterword_streams.intake.formats.inputs import Input
from afterword_streams.intake.formats.limits import MAX_ID_CHARACTERS
from afterword_streams.intake.formats.mapping import Field, MappedType, Mapping
from afterword_streams.intake.registry.client import SchemaRegistry
from afterword_streams.intake.stage import Intake
from afterword_streams.runtime.context import Context

_TopicName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
_Word = Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_ID_CHARACTERS)]
_TagKey = Annotated[str, StringConstraints(pattern=r"^[^=]+$", max_length=MAX_TAG_KEY_CHARACTERS)]


class InputTopic(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    tenant: _Word | None = None
    fields: dict[Field, _Word] = {}
    roles: dict[str, Literal["user", "assistant", "system", "tool"]] = {}
    types: dict[str, MappedType] = {}
    decoder: str | None = None
    tags: dict[_TagKey, _Word] = {}

    @property
    def reader(self) -> Input:
        mapped = self.fields or self.roles or self.types or self.tags
        mapping = Mapping(self.fields, dict(self.roles), self.types, self.tags) if mapped else None
        return Input(self.tenant, mapping, PluginDecoder(self.decoder).to_json if self.decoder else None)


class InputSettings(BaseModel):
    inputs: dict[_TopicName, InputTopic] = {}
    schema_registry_url: Annotated[str, StringConstraints(pattern=r"^https?://[^\s,/]+[^\s,]*$")] | None = (
        None
    )
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_ca_file: Path | None = None

    @field_validator("schema_registry_url")
    @classmethod
    def _has_a_host_and_port(cls, url: str | None) -> str | None:
        """A password with a bare `/` reads as a port. The parser's own error would quote it."""
        try:
            if url is None or ((parts := urlsplit(url)).hostname and parts.port != 0):
                return url
        except ValueError:
            pass
        raise ValueError("it has a bad host or port; percent-encode any user and password")

    def schema_registry(self) -> SchemaRegistry | None:
        if not self.schema_registry_url:
            return None
        name, ca_file = self.schema_registry_username, self.schema_registry_ca_file
        try:
            tls = ssl.create_default_context(cafile=ca_file) if ca_file else None
        except OSError as error:
            raise Misconfigured(f"cannot load AFTERWORD_SCHEMA_REGISTRY_CA_FILE: {error}") from None
        login = (name, reveal(self.schema_registry_password) or "") if name else None
        return SchemaRegistry(self.schema_registry_url, login, tls)

    @property
    def input_topics(self) -> tuple[str, ...]:
        """The platform's own topics, read beside `{prefix}.turns`."""
        return tuple(self.inputs)

    def topics_of_others(self, tenant_id: str) -> set[str]:
        """Those that are bound to another tenant. This one is never told of them."""
        return {name for name, each in self.inputs.items() if each.tenant not in (None, tenant_id)}

    def decoder_versions(self) -> dict[str, str]:
        """By topic. Raises `Misconfigured` for a decoder that cannot be loaded."""
        return {
            name: PluginDecoder(each.decoder).version for name, each in self.inputs.items() if each.decoder
        }

    def readers(self, context: Context) -> dict[str, Input]:
        """How each of the platform's topics is read."""
        readers = {name: topic.reader for name, topic in self.inputs.items()}
        own = context.topics.turns
        if own in readers and (readers[own].mapping or readers[own].to_json):
            raise Misconfigured(
                f"AFTERWORD_INPUTS: {own} takes no mapping or decoder, since Afterword publishes to it too"
            )
        if registry := self.schema_registry():
            return {
                name: replace(each, registry=registry, topic=name)
                for name, each in ({own: Input()} | readers).items()
            }
        return readers

    def intake(self, context: Context) -> Intake:
        return Intake(context, self.readers(context))
