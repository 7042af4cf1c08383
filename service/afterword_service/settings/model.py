"""Settings of the model endpoint. Which model a tenant uses is part of its policy."""

from pydantic import BaseModel, Field, JsonValue, PositiveFloat, PositiveInt, SecretStr

from afterword_extractors.llm.prices import Price


class EndpointSettings(BaseModel):
    openai_base_url: str | None = Field(None, validation_alias="openai_base_url", repr=False)
    openai_api_key: SecretStr | None = Field(None, validation_alias="openai_api_key")
    model_concurrency: int = Field(16, ge=1, le=10_000)
    model_max_calls: PositiveInt = 6
    model_timeout_seconds: PositiveFloat | None = None
    model_max_output_tokens: PositiveInt | None = None
    model_flex: bool = False
    model_reasoning_effort: str | None = Field(None, pattern=r"^[a-z]+$")
    model_extra_body: dict[str, JsonValue] = Field({}, repr=False)
    model_extra_headers: dict[str, SecretStr] = {}
    prices: dict[str, Price] = {}
