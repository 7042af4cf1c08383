"""Model servers beside the default one. A tenant's policy chooses one by its name."""

import os
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, SecretStr, model_validator

from afterword.errors import Misconfigured
from afterword_extractors.llm.settings import ModelSettings
from afterword_service.settings.secrets import reveal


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
