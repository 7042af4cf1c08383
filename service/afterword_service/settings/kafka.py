"""Settings of the connection to Kafka."""

import os
import re
import ssl
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    HttpUrl,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from afterword.errors import Misconfigured
from afterword_service.settings.origins import reveal
from afterword_streams.backends.kafka.connection import MIN_MESSAGE_BYTES, Connection
from afterword_streams.log.protocol import MAX_RECORD_BYTES

if TYPE_CHECKING:
    from afterword_streams.backends.kafka.tokens import Tokens

_EXTENSION = r"\s*[A-Za-z]+\s*=\s*[!-+\--~]+\s*"
_MSK_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class KafkaSettings(BaseModel):
    kafka_bootstrap: str | None = Field(None, pattern=r"^\s*[^\s,/]+(\s*,\s*[^\s,/]+)*\s*$")
    kafka_replication: PositiveInt | None = None
    kafka_session_seconds: float = Field(15, ge=1, le=1800)
    kafka_tls: bool = False
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_sasl_mechanism: (
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] | None
    ) = None
    kafka_sasl_username: str | None = None
    kafka_sasl_password: SecretStr | None = None
    kafka_oauth_token_url: HttpUrl | None = None
    kafka_oauth_client_id: str | None = None
    kafka_oauth_client_secret: SecretStr | None = None
    kafka_oauth_scope: str | None = None
    kafka_oauth_audience: str | None = None
    kafka_oauth_extensions: str | None = None
    kafka_aws_region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")
    kafka_compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "lz4"
    kafka_max_message_bytes: int = Field(MAX_RECORD_BYTES, ge=MIN_MESSAGE_BYTES, lt=2**31)

    @field_validator("kafka_sasl_mechanism", "kafka_compression", mode="before")
    @classmethod
    def _in_any_case(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, str):
            return value
        return value.strip().lower() if info.field_name == "kafka_compression" else value.strip().upper()

    @model_validator(mode="after")
    def _sasl_is_complete(self) -> Self:
        mechanism, login = self.kafka_sasl_mechanism, (self.kafka_sasl_username, self.kafka_sasl_password)
        oauth = self.kafka_oauth_token_url, self.kafka_oauth_client_id, self.kafka_oauth_client_secret
        if mechanism in ("OAUTHBEARER", "AWS_MSK_IAM"):
            if any(login):
                raise Misconfigured(f"{mechanism} takes no AFTERWORD_KAFKA_SASL_USERNAME or _PASSWORD")
        elif any((mechanism, *login)) and not all((mechanism, *login)):
            raise Misconfigured("SASL needs AFTERWORD_KAFKA_SASL_MECHANISM, _USERNAME and _PASSWORD together")
        if len({mechanism == "OAUTHBEARER", *map(bool, oauth)}) > 1:
            raise Misconfigured(
                "AFTERWORD_KAFKA_SASL_MECHANISM=OAUTHBEARER and AFTERWORD_KAFKA_OAUTH_TOKEN_URL, _CLIENT_ID"
                " and _CLIENT_SECRET go together"
            )
        if not all(re.fullmatch(_EXTENSION, each) for each in self._extension_pairs()):
            raise Misconfigured(
                "AFTERWORD_KAFKA_OAUTH_EXTENSIONS must be name=value, or several joined by commas"
            )
        return self

    def kafka_connection(self, bootstrap: str) -> Connection:
        for server in bootstrap.split(","):
            _, colon, port = server.strip().rpartition("]")[2].partition(":")
            if colon and not (port.isdecimal() and 0 < int(port) < 65536):
                raise Misconfigured(
                    "AFTERWORD_KAFKA_BOOTSTRAP must be host:port, or several joined by commas"
                )
        tls, tokens = self._tls(), self._tokens(bootstrap)
        return Connection(
            bootstrap,
            tls=tls,
            sasl_mechanism="OAUTHBEARER" if tokens else self.kafka_sasl_mechanism,
            sasl_username=self.kafka_sasl_username,
            sasl_password=reveal(self.kafka_sasl_password),
            replication=self.kafka_replication or -1,
            session_seconds=self.kafka_session_seconds,
            tokens=tokens,
            compression=self.kafka_compression,
            max_message_bytes=self.kafka_max_message_bytes,
        )

    def _tokens(self, bootstrap: str) -> "Tokens | None":
        from afterword_streams.backends.kafka.tokens import ClientCredentials, MskIam, Tokens

        if self.kafka_sasl_mechanism == "AWS_MSK_IAM":
            return Tokens(MskIam(self._aws_region(bootstrap)))
        if not (self.kafka_oauth_client_id and self.kafka_oauth_client_secret):
            return None
        source = ClientCredentials(
            str(self.kafka_oauth_token_url),
            self.kafka_oauth_client_id,
            self.kafka_oauth_client_secret.get_secret_value(),
            self.kafka_oauth_scope,
            self.kafka_oauth_audience,
            self._token_server_tls(),
        )
        pairs = (each.partition("=") for each in self._extension_pairs())
        return Tokens(source, {name.strip(): value.strip() for name, _, value in pairs})

    def _extension_pairs(self) -> list[str]:
        return [each for each in (self.kafka_oauth_extensions or "").split(",") if each.strip()]

    def _aws_region(self, bootstrap: str) -> str:
        in_name = found[1] if (found := _MSK_REGION.search(bootstrap)) else None
        if not (region := self.kafka_aws_region or in_name or os.environ.get("AWS_REGION")):
            raise Misconfigured(
                "MSK IAM needs AFTERWORD_KAFKA_AWS_REGION, since the brokers' names give none"
            )
        return region

    def _token_server_tls(self) -> ssl.SSLContext:
        """It may be a public server, or have the brokers' private authority."""
        context = ssl.create_default_context()
        if self.kafka_ca_file:
            context.load_verify_locations(self.kafka_ca_file)
        return context

    def _tls(self) -> ssl.SSLContext | None:
        only_over_tls = self.kafka_sasl_mechanism == "AWS_MSK_IAM"
        if not (self.kafka_tls or self.kafka_ca_file or self.kafka_cert_file or only_over_tls):
            return None
        try:
            context = ssl.create_default_context(cafile=self.kafka_ca_file)
            if self.kafka_cert_file:
                context.load_cert_chain(self.kafka_cert_file, self.kafka_key_file)
        except OSError as error:
            raise Misconfigured(
                f"cannot load AFTERWORD_KAFKA_CA_FILE, _CERT_FILE or _KEY_FILE: {error}"
            ) from None
        return context
