"""Settings of the connection to Kafka."""

import ssl
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, PositiveInt, SecretStr, model_validator

from afterword.errors import Misconfigured
from afterword_service.settings.secrets import reveal
from afterword_streams.backends.kafka.connection import Connection


class KafkaSettings(BaseModel):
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

    @model_validator(mode="after")
    def _sasl_is_complete(self) -> Self:
        sasl = self.kafka_sasl_mechanism, self.kafka_sasl_username, self.kafka_sasl_password
        if any(sasl) and not all(sasl):
            raise Misconfigured("SASL needs AFTERWORD_KAFKA_SASL_MECHANISM, _USERNAME and _PASSWORD together")
        return self

    def kafka_connection(self, bootstrap: str) -> Connection:
        for server in bootstrap.split(","):
            _, colon, port = server.strip().rpartition("]")[2].partition(":")
            if colon and not (port.isdecimal() and 0 < int(port) < 65536):
                raise Misconfigured(
                    "AFTERWORD_KAFKA_BOOTSTRAP must be host:port, or several joined by commas"
                )
        return Connection(
            bootstrap,
            tls=self._tls(),
            sasl_mechanism=self.kafka_sasl_mechanism,
            sasl_username=self.kafka_sasl_username,
            sasl_password=reveal(self.kafka_sasl_password),
            replication=self.kafka_replication or -1,
            session_seconds=self.kafka_session_seconds,
        )

    def _tls(self) -> ssl.SSLContext | None:
        if not (self.kafka_tls or self.kafka_ca_file or self.kafka_cert_file):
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
