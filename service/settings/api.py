"""Settings of the HTTP API."""

from pydantic import BaseModel


class ApiSettings(BaseModel):
    pass
