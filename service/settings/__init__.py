"""Settings, from the environment first and then from `afterword.toml`."""

import os
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from afterword.errors import Misconfigured
from afterword.policy import Policies, Policy
from extractors.prices import Price
from service.settings.api import ApiSettings
from service.settings.inputs import InputSettings
from service.settings.retrieval import RetrievalSettings

CONFIG_FILE = "afterword.toml"


class Settings(BaseSettings, ApiSettings, InputSettings, RetrievalSettings):
    model_config = SettingsConfigDict(
        env_prefix="AFTERWORD_", env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    data_dir: Path = Path(".afterword")
    topic_prefix: str = Field("afterword", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")
    partitions: int = Field(6, ge=1, le=10_000)
    retention_days: float = Field(14, gt=0, le=36_500)
    repeat_horizon_hours: float = Field(24, gt=0, le=876_000)

    kafka_bootstrap: str | None = Field(None, pattern=r"^\s*[^\s,/]+(\s*,\s*[^\s,/]+)*\s*$")
    kafka_replication: PositiveInt | None = None
    kafka_session_seconds: float = Field(15, ge=1, le=1800)
    kafka_tls: bool = False
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    kafka_sasl_username: str | None = None
    kafka_sasl_password: SecretStr | None = None

    qdrant_url: str | None = None
    qdrant_api_key: SecretStr | None = None

    model: str | None = None
    openai_base_url: str | None = Field(None, validation_alias="openai_base_url")
    openai_api_key: SecretStr | None = Field(None, validation_alias="openai_api_key")
    model_concurrency: int = Field(16, ge=1, le=10_000)
    model_max_calls: PositiveInt = 6
    model_timeout_seconds: PositiveFloat = 120
    model_max_output_tokens: PositiveInt = 4096
    model_flex: bool = False
    prices: dict[str, Price] = {}

    embedding_model: str | None = None
    embedding_url: str | None = Field(None, pattern=r"^https?://")
    embedding_api_key: SecretStr | None = None

    idle_seconds: float = Field(900, gt=0, le=1e9)
    window_tokens: int = Field(4000, ge=16, le=100_000)
    window_seconds: float = Field(3600, gt=0, le=1e9)
    give_up_seconds: PositiveFloat = 30

    stuck_seconds: float = Field(300, ge=1, le=1e6)
    host: str = "127.0.0.1"
    metrics_port: int = Field(9464, ge=0, le=65535)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    policy: dict[str, Any] = {}
    tenants: dict[str, dict[str, Any]] = {}

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        sasl = self.kafka_sasl_mechanism, self.kafka_sasl_username, self.kafka_sasl_password
        if any(sasl) and not all(sasl):
            raise Misconfigured("SASL needs AFTERWORD_KAFKA_SASL_MECHANISM, _USERNAME and _PASSWORD together")
        if self.embedding_url and not self.embedding_model:
            raise Misconfigured("AFTERWORD_EMBEDDING_URL needs AFTERWORD_EMBEDDING_MODEL")
        if self.uses_model and not (self.openai_base_url or self.openai_api_key):
            raise Misconfigured("a model is set, so OPENAI_API_KEY or OPENAI_BASE_URL must be set too")
        return self

    @property
    def policies(self) -> Policies:
        shared = {
            name: getattr(self, name) for name in ("model", "idle_seconds", "window_tokens", "window_seconds")
        }
        base = shared | self.policy
        tenants = {tenant: _policy(base | own, f"tenants.{tenant}") for tenant, own in self.tenants.items()}
        return Policies(_policy(base, "policy"), tenants)

    @property
    def uses_model(self) -> bool:
        policies = self.policies
        return any(each.model for each in (policies.default, *policies.tenants.values()))


def load_settings() -> Settings:
    """Raises `Misconfigured`, naming the setting and never its value."""
    try:
        return Settings(**_from_file())
    except ValidationError as error:
        problems = (f"{_variable(str(each['loc'][0]))}: {each['msg']}" for each in error.errors())
        raise Misconfigured(
            "; ".join(problems).replace("Extra inputs are not permitted", "no such setting")
        ) from None
    except ValueError as error:
        raise Misconfigured(f"a setting cannot be read: {error}") from None


def reveal(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def _from_file() -> dict[str, Any]:
    named = os.environ.get("AFTERWORD_CONFIG")
    path = Path(named or CONFIG_FILE)
    if not (named or path.exists()):
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Misconfigured(f"cannot read {path}: {error}") from None
    return {name.lower().removeprefix("afterword_"): value for name, value in table.items()}


def _policy(table: dict[str, Any], where: str) -> Policy:
    try:
        return msgspec.convert(table, Policy)
    except msgspec.ValidationError as error:
        raise Misconfigured(f"[{where}] in {CONFIG_FILE}: {error}") from None


def _variable(name: str) -> str:
    return name.upper() if name.startswith("openai_") else f"AFTERWORD_{name.upper()}"
