"""What a call to the API can raise."""

from afterword.errors import AfterwordError, Unavailable


class ApiError(AfterwordError):
    """`reason` is a fixed word. `status` is the HTTP status, or 0 if no answer came."""

    request_id: str | None = None
    """Under which the server's log has the request."""

    def __init__(self, status: int, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.reason = status, reason


class Unauthorized(ApiError):
    """The key or token is missing, wrong, revoked or expired."""


class Forbidden(ApiError):
    """The key or token does not reach that far."""


class NotFound(ApiError):
    """The scope has no memory with that id."""


class Conflict(ApiError):
    """The memory's status does not allow this."""


class Invalid(ApiError):
    """The request is malformed or too large, or a guard refused its text."""


class ServerUnavailable(ApiError, Unavailable):
    """Try again later. A write may or may not have been taken."""


_BY_STATUS = {401: Unauthorized, 403: Forbidden, 404: NotFound, 409: Conflict} | dict.fromkeys(
    (400, 413, 422), Invalid
)


def error_for(status: int, reason: str, detail: str) -> ApiError:
    busy = status in (429, 502, 503, 504)
    return (ServerUnavailable if busy else _BY_STATUS.get(status, ApiError))(status, reason, detail)
