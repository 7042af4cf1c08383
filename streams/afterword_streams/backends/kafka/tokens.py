"""Tokens for SASL OAUTHBEARER: where they come from, and when they are renewed."""

import asyncio
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from afterword.errors import AfterwordError, Misconfigured, Unavailable

logger = structlog.get_logger()

RENEW_AT = 0.75
"""The share of its life after which a token, or a session that rests on one, is replaced."""
RETRY_SECONDS = 2
REQUEST_SECONDS = 5
UNSTATED_LIFE_SECONDS = 60
_REFUSALS = (
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "unsupported_grant_type",
    "access_denied",
)
"""OAuth's own error codes. Nothing else of a reply is shown, since a server may echo what it was sent."""


class Token(NamedTuple):
    value: str
    life_seconds: float


@dataclass(frozen=True)
class ClientCredentials:
    """OAuth's client credentials grant, as OIDC providers serve it."""

    url: str
    client_id: str
    secret: str = field(repr=False)
    scope: str | None = None
    audience: str | None = None
    tls: ssl.SSLContext | None = None

    def __call__(self) -> Token:
        import httpx2
        from authlib.common.errors import AuthlibBaseError
        from authlib.integrations.httpx_client import OAuth2Client

        server = f"the token server at {httpx2.URL(self.url).netloc.decode()}"
        audience = {"audience": self.audience} if self.audience else {}
        try:
            with OAuth2Client(
                self.client_id,
                self.secret,
                scope=self.scope,
                timeout=REQUEST_SECONDS,
                verify=self.tls or True,
            ) as client:
                reply = client.fetch_token(self.url, grant_type="client_credentials", **audience)  # type: ignore[arg-type]
            return Token(reply["access_token"], float(reply.get("expires_in") or UNSTATED_LIFE_SECONDS))
        except (AuthlibBaseError, httpx2.HTTPError, KeyError, TypeError, ValueError) as error:
            if (code := getattr(error, "error", None)) in _REFUSALS:
                raise Misconfigured(
                    f"{server} refused Kafka's client credentials ({code}); check AFTERWORD_KAFKA_OAUTH_*"
                ) from None
            raise Unavailable(f"{server} gave no token for Kafka ({type(error).__name__})") from None


@dataclass(frozen=True)
class MskIam:
    """A request signed with whatever credentials the AWS SDK finds, which MSK takes as a token."""

    region: str

    def __call__(self) -> Token:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError:
            raise Misconfigured("MSK IAM needs AWS's signer: pip install 'afterword[msk]'") from None
        try:
            value, expires_ms = MSKAuthTokenProvider.generate_auth_token(self.region)
        except Exception as error:  # With no credentials, the signer fails on a None.
            raise Unavailable(
                f"found no AWS credentials to sign in to MSK with ({type(error).__name__})"
            ) from None
        return Token(value, expires_ms / 1000 - time.time())


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """One token for all the connections of a process, whose consumers each run in a thread of their own."""

    def __init__(
        self,
        source: Callable[[], Token],
        extensions: Mapping[str, str] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.problem = ""
        """Why the last attempt to get or to use a token failed, if it did."""
        self._source, self._extensions, self._clock = source, dict(extensions or {}), clock
        self._value = ""
        self._asked_at = self._renew_at = self._expires_at = 0.0
        self._failure: AfterwordError = Unavailable("the token for Kafka had expired when it came")
        self._renewing = threading.Lock()

    def extensions(self) -> dict[str, str]:
        return self._extensions

    async def token(self) -> str:
        """For aiokafka, which takes this error as a broker that is down, and tries again."""
        try:
            return await self.valid_token()
        except AfterwordError as error:
            raise KafkaConnectionError(str(error)) from None

    async def valid_token(self) -> str:
        """While no new one can be had, the last one serves until it expires."""
        if self._clock() >= self._renew_at:
            await asyncio.to_thread(self._renew)
        if self._clock() >= self._expires_at:
            raise self._failure.with_traceback(None)
        return self._value

    def accepted(self) -> None:
        if self._clock() < self._asked_at + RENEW_AT * (self._expires_at - self._asked_at):
            self.problem = ""

    def refused(self) -> None:
        """A token may be revoked before its time, so another is fetched."""
        self._renew_at = min(self._renew_at, self._asked_at + RETRY_SECONDS)
        self._report("the broker refused the token; check its audience, issuer and scope, or the IAM policy")

    def _renew(self) -> None:
        if not self._renewing.acquire(blocking=self._clock() >= self._expires_at):
            return
        try:
            if (now := self._clock()) >= self._renew_at:
                self._value, life = self._source()
                self._asked_at, self._expires_at, self._renew_at = now, now + life, now + RENEW_AT * life
        except AfterwordError as error:
            self._failure, self._renew_at = error, self._clock() + RETRY_SECONDS
            self._report(str(error))
        finally:
            self._renewing.release()

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            logger.warning("cannot sign in to Kafka", cause=problem)
        self.problem = problem
