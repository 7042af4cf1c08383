"""Settings that make each tenant's policy: the defaults, then `[policy]`, then `[tenants.NAME]`."""

from pathlib import Path
from typing import Any, Self

import msgspec
from pydantic import BaseModel, Field, model_validator

from afterword.errors import Misconfigured
from afterword.policy import Policies, Policy
from afterword_service.app.process import config_file
from afterword_service.settings.origins import origin

_DEFAULTS = ("model", "arbiter_model", "extractor", "idle_seconds", "window_tokens", "window_seconds")
"""The fields of a policy that are settings of their own too."""


class TenantSettings(BaseModel):
    model: str | None = None
    arbiter_model: str | None = None
    extractor: str | None = None
    idle_seconds: float = Field(900, gt=0, le=1e9)
    window_tokens: int = Field(4000, ge=16, le=100_000)
    window_seconds: float = Field(3600, gt=0, le=1e9)
    policy: dict[str, Any] = {}
    tenants: dict[str, dict[str, Any]] = {}

    @model_validator(mode="after")
    def _read_prompt_files(self) -> Self:
        """Once, so that a file which changes cannot alter the prompt of a running process."""
        for table in (self.policy, *self.tenants.values()):
            if (name := table.pop("prompt_file", None)) is not None:
                table["prompt"] = read_prompt(config_file().parent / str(name)) if name else None
        return self

    @property
    def policies(self) -> Policies:
        base = {name: getattr(self, name) for name in _DEFAULTS} | self.policy
        default = _policy(base, "policy")  # First, so that no tenant is blamed for what it inherits.
        return Policies(default, {id: _policy(base | own, "tenants", id) for id, own in self.tenants.items()})

    @property
    def every_policy(self) -> list[Policy]:
        policies = self.policies
        return [policies.default, *policies.tenants.values()]

    @property
    def uses_model(self) -> bool:
        return any(each.model for each in self.every_policy)


def read_prompt(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "save it as UTF-8"
        raise Misconfigured(f"cannot read the prompt file {path}: {cause}") from None
    if not text:
        raise Misconfigured(f"the prompt file {path} is empty")
    return text


def _policy(table: dict[str, Any], *where: str) -> Policy:
    try:
        return msgspec.convert(table, Policy)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        key = key.rstrip("`")
        raise Misconfigured(f"{origin([*where, key] if key else where)}: {cause}") from None
