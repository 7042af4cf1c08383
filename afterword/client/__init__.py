"""The typed client of the HTTP API. Its answers are in `afterword.wire`."""

from afterword.client.clients import AsyncClient, Client
from afterword.client.errors import (
    ApiError,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    ServerUnavailable,
    Unauthorized,
)

__all__ = [
    "ApiError",
    "AsyncClient",
    "Client",
    "Conflict",
    "Forbidden",
    "Invalid",
    "NotFound",
    "ServerUnavailable",
    "Unauthorized",
]
