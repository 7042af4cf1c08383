"""Settings of the model servers: the default one, and those that a tenant's policy can choose by name."""

import os
from dataclasses import replace
from typing import Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)

from afterword.errors import Misconfigured
from afterword_extractors.llm.settings import ModelSettings
from afterword_extractors.llm.usage import Price
from afterword_service.settings.origins import reveal


class NamedEndpoint(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    base_url: str = Field(min_length=1, repr=False)
    api_key: SecretStr | None = None
    api_key_variable: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """Messages show this name. Capitals only, so that a key which is pasted here by mistake is refused."""
    extra_body: dict[str, JsonValue] = Field({}, repr=False)
    extra_headers: dict[str, SecretStr] = {}

    def key(self) -> str | None:
        return os.environ.get(self.api_key_variable or "", "").strip() or reveal(self.api_key)

    def server(self) -> ModelSettings:
        headers = {name: each.get_secret_value() for name, each in self.extra_headers.items()}
        return ModelSettings(
            self.base_url, self.key(), extra_body=self.extra_body, extra_headers=headers, named=True
        )

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        try:
            self.server()
        except Misconfigured as error:
            problem = str(error).replace("OPENAI_BASE_URL", "base_url")
            raise ValueError(problem.replace("AFTERWORD_MODEL_EXTRA_", "extra_").lower()) from None
        return self


class EndpointSettings(BaseModel):
    openai_base_url: str | None = Field(None, validation_alias="openai_base_url", repr=False)
    openai_api_key: SecretStr | None = Field(None, validation_alias="openai_api_key")
    model_concurrency: int = Field(16, ge=1, le=10_000)
    model_max_calls: PositiveInt = 6
    model_timeout_seconds: PositiveFloat | None = None
    model_max_output_tokens: PositiveInt | None = None
    model_flex: bool = False
    model_backfill_flex: bool = True
    model_reasoning_effort: str | None = Field(None, pattern=r"^[a-z]+$")
    model_extra_body: dict[str, JsonValue] = Field({}, repr=False)
    model_extra_headers: dict[str, SecretStr] = {}
    model_tenant_header: str | None = Field(None, pattern=r"^[A-Za-z0-9-]+$")
    model_tenant_field: str | None = Field(None, pattern=r"^[A-Za-z0-9_]+$")
    prices: dict[str, Price] = {}
    endpoints: dict[str, NamedEndpoint] = {}

    @property
    def has_default_endpoint(self) -> bool:
        return bool(self.openai_base_url or self.openai_api_key)

    def model_settings(self) -> ModelSettings:
        """Of the default server. A named one shares only what holds for any server: limits, prices and metering."""

        def with_shared(server: ModelSettings) -> ModelSettings:
            return replace(
                server,
                concurrency=self.model_concurrency,
                max_calls=self.model_max_calls,
                timeout_seconds=self.model_timeout_seconds,
                max_output_tokens=self.model_max_output_tokens,
                backfill_flex=self.model_backfill_flex,
                prices=self.prices,
                tenant_header=self.model_tenant_header,
                tenant_field=self.model_tenant_field,
            )

        default = ModelSettings(
            base_url=self.openai_base_url,
            api_key=reveal(self.openai_api_key),
            flex=self.model_flex,
            reasoning_effort=self.model_reasoning_effort,
            extra_body=self.model_extra_body,
            extra_headers={name: each.get_secret_value() for name, each in self.model_extra_headers.items()},
            endpoints={name: with_shared(each.server()) for name, each in self.endpoints.items()},
        )
        return with_shared(default)
