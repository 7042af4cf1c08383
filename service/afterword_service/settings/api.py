"""Settings of the HTTP API, and of the commands that match it."""

import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, Field, field_validator
from pydantic_settings import NoDecode

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[a-z0-9.:\[\]_-]+")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


class ApiSettings(BaseModel):
    port: int = Field(8420, ge=1, le=65535)
    serve_processes: int = Field(1, ge=1, le=64)
    wait_seconds: float = Field(30, gt=0, le=3600)
    users_may_approve: bool = False
    audit_retention_days: float = Field(365, gt=0, le=36_500)
    allowed_origins: Annotated[tuple[str, ...], NoDecode] = ()

    @field_validator("allowed_origins", mode="before")
    @classmethod
    def _listed(cls, origins: Any) -> Any:
        if not isinstance(origins, str):
            return origins
        return json.loads(origins) if origins.startswith("[") else origins.replace(",", " ").split()

    @field_validator("allowed_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        origins = tuple(_DEFAULT_PORT.sub(r"\1\2", each.lower().removesuffix("/")) for each in origins)
        if not all(map(_ORIGIN.fullmatch, origins)):
            raise ValueError(
                "each is a scheme and a host, such as https://chat.example, with no path and no *"
            )
        return origins
