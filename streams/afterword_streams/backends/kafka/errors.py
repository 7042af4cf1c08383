"""Kafka's errors, sorted by what to do next."""

from collections.abc import Iterator
from contextlib import contextmanager

from aiokafka import errors

from afterword.errors import Misconfigured, Unavailable
from afterword_streams.log.checkpoints import MetadataTooLarge


class UnsupportedCompressionType(errors.BrokerResponseError):  # type: ignore[misc]
    """aiokafka does not know this code, and would take it for an outage."""

    errno, message = 76, "UNSUPPORTED_COMPRESSION_TYPE; set AFTERWORD_KAFKA_COMPRESSION"

    def __str__(self) -> str:
        return self.message


_FINAL = (
    errors.AuthenticationFailedError,
    errors.AuthenticationMethodNotSupported,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.InvalidTopicError,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidReplicationFactorError,
    errors.InvalidConfigurationError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.UnsupportedVersionError,
    errors.IncompatibleBrokerVersion,
    UnsupportedCompressionType,
    errors.UnsupportedForMessageFormatError,
    errors.InvalidRequestError,
)


@contextmanager
def sorted_errors(bootstrap: str, doing: str) -> Iterator[None]:
    """A policy violation is waited out, since that is how Azure Event Hubs throttles."""
    try:
        yield
    except errors.OffsetMetadataTooLargeError:
        raise MetadataTooLarge(
            f"Kafka at {bootstrap} refused to {doing}: raise offset.metadata.max.bytes"
        ) from None
    except _FINAL as error:
        raise Misconfigured(f"Kafka at {bootstrap} refused to {doing}: {error}") from None
    except (errors.KafkaError, OSError) as error:
        raise Unavailable(f"cannot {doing} on Kafka at {bootstrap} ({type(error).__name__})") from None
