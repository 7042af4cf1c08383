"""Settings of the HTTP API, and of the commands that match it."""

from pydantic import BaseModel, Field


class ApiSettings(BaseModel):
    port: int = Field(8420, ge=1, le=65535)
    wait_seconds: float = Field(30, gt=0, le=3600)
    users_may_approve: bool = False
    audit_retention_days: float = Field(365, gt=0, le=36_500)
