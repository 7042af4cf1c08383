"""Settings, from the environment first and then from `afterword.toml`. Each area has a module here."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from afterword.errors import Misconfigured
from afterword_service.settings.api import ApiSettings
from afterword_service.settings.inputs import InputSettings
from afterword_service.settings.kafka import KafkaSettings
from afterword_service.settings.model import EndpointSettings
from afterword_service.settings.origins import file_settings, origin
from afterword_service.settings.store import RetrievalSettings, StoreSettings
from afterword_service.settings.tenants import TenantSettings
from afterword_service.tenants.needs import Needs, unmet


class Settings(
    BaseSettings,
    ApiSettings,
    InputSettings,
    KafkaSettings,
    EndpointSettings,
    RetrievalSettings,
    StoreSettings,
    TenantSettings,
):
    model_config = SettingsConfigDict(
        env_prefix="AFTERWORD_", env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    data_dir: Path = Path(".afterword")
    topic_prefix: str = Field("afterword", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")
    partitions: int = Field(6, ge=1, le=10_000)
    retention_days: float = Field(14, gt=0, le=36_500)
    repeat_horizon_hours: float = Field(24, gt=0, le=876_000)

    give_up_seconds: PositiveFloat = 30
    stuck_seconds: float = Field(300, ge=1, le=1e6)
    host: str = "127.0.0.1"
    metrics_port: int = Field(9464, ge=0, le=65535)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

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

    @field_validator("log_level", mode="before")
    @classmethod
    def _level_in_any_case(cls, level: Any) -> Any:
        return level.lower() if isinstance(level, str) else level

    @model_validator(mode="after")
    def _policies_can_be_served(self) -> Self:
        for needs in dict.fromkeys(map(Needs.of, self.every_policy)):
            if problem := unmet(needs, self):
                raise Misconfigured(problem)
        return self


def load_settings() -> Settings:
    """Raises `Misconfigured`, naming the setting and never its value."""
    try:
        return Settings(**{name: value for name, (_, value) in file_settings().items()})
    except ValidationError as error:
        problems = (f"{origin(each['loc'])}: {each['msg']}" for each in error.errors())
        raise Misconfigured(
            "; ".join(problems).replace("Extra inputs are not permitted", "no such setting")
        ) from None
    except ValueError as error:
        raise Misconfigured(f"a setting cannot be read: {error}") from None
