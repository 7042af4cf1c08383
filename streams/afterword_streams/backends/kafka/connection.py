"""How to reach a Kafka cluster."""

import ssl
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from afterword_streams.log.protocol import MAX_RECORD_BYTES

if TYPE_CHECKING:
    from afterword_streams.backends.kafka.tokens import Tokens

MIN_MESSAGE_BYTES = 1_000_000
"""Every memory fits in one message of this size."""
IDLE_MS = 180_000
"""Azure drops a connection silently once it has been idle for four minutes."""


@dataclass(frozen=True)
class Connection:
    bootstrap: str
    tls: ssl.SSLContext | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    replication: int = -1
    """For topics that Afterword creates. -1 takes the broker's default."""
    session_seconds: float = 15
    tokens: "Tokens | None" = None
    """For the mechanism OAUTHBEARER."""
    compression: str = "lz4"
    max_message_bytes: int = MAX_RECORD_BYTES

    @property
    def sign_in_problem(self) -> str:
        return self.tokens.problem if self.tokens else ""

    @property
    def options(self) -> dict[str, Any]:
        """Keyword arguments that every aiokafka client takes."""
        transport = "SSL" if self.tls else "PLAINTEXT"
        options: dict[str, Any] = {
            "bootstrap_servers": [server.strip() for server in self.bootstrap.split(",")],
            "security_protocol": f"SASL_{transport}" if self.sasl_mechanism else transport,
            "ssl_context": self.tls,
            "request_timeout_ms": int(max(15, 2 * self.session_seconds) * 1000),
            "connections_max_idle_ms": IDLE_MS,
        }
        if self.sasl_mechanism:
            options["sasl_mechanism"] = self.sasl_mechanism
            options["sasl_plain_username"] = self.sasl_username
            options["sasl_plain_password"] = self.sasl_password
            options["sasl_oauth_token_provider"] = self.tokens
        return options
