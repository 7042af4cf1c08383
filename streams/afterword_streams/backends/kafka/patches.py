"""Changes to aiokafka that it has no setting for. They hold for the whole process."""

import time
from collections.abc import Awaitable
from typing import Any

from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.codec import lz4_encode
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import SaslAuthenticationFailed, kafka_errors
from aiokafka.protocol.admin import SaslAuthenticateRequest

from afterword_streams.backends.kafka.errors import UnsupportedCompressionType
from afterword_streams.backends.kafka.tokens import RENEW_AT, Tokens

_send = AIOKafkaConnection.send
_get_conn = AIOKafkaClient._get_conn
_consumer_record = PartitionRecords._consumer_record


def patch_aiokafka() -> None:
    # Its level 9 takes ten times the CPU of level 0, to save a fifth of the bytes.
    lz4_encode.__defaults__ = (0,)
    AIOKafkaConnection.send = _send_if_open
    AIOKafkaClient._get_conn = _signed_in_connection
    PartitionRecords._consumer_record = _record
    kafka_errors[UnsupportedCompressionType.errno] = UnsupportedCompressionType


def as_fetched(value: bytes) -> bytes:
    """As a consumer's `value_deserializer`, it asks for the parser's own records, and not a copy of each."""
    return value


def _record(records: PartitionRecords, place: Any, record: Any) -> Any:
    return record if records._value_deserializer is as_fetched else _consumer_record(records, place, record)


def _send_if_open(connection: AIOKafkaConnection, request: Any, expect_response: bool = True) -> Any:
    """On a socket that has just broken uvloop raises a RuntimeError, which aiokafka does not retry."""
    if connection._writer and connection._writer.is_closing():
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
    reply = _send(connection, request, expect_response)
    return _note_session(connection, reply) if type(request) is SaslAuthenticateRequest else reply


async def _note_session(connection: AIOKafkaConnection, replying: Awaitable[Any]) -> Any:
    """aiokafka ignores both how long a session lasts and the reply by which a broker refuses a token."""
    reply = await replying
    if isinstance(tokens := connection._sasl_oauth_token_provider, Tokens):
        if reply.error_code or reply.sasl_auth_bytes:
            tokens.refused()
            raise SaslAuthenticationFailed
        tokens.accepted()
    if life_ms := getattr(reply, "session_lifetime_ms", 0):
        connection.renew_at = time.monotonic() + RENEW_AT * life_ms / 1000
    return reply


def _signed_in_connection(
    client: AIOKafkaClient, node_id: int, *, group: int = ConnectionGroup.DEFAULT, no_hint: bool = False
) -> Any:
    """A broker cuts a connection whose session has ended, and fails its request. So one is replaced before that."""
    old = client._conns.get((node_id, group))
    if (renew_at := getattr(old, "renew_at", None)) and time.monotonic() >= renew_at:
        del client._conns[node_id, group]
        if old._requests:
            *_, last_reply = old._requests[-1]
            last_reply.add_done_callback(lambda _: old.close())
        else:
            old.close()
    return _get_conn(client, node_id, group=group, no_hint=no_hint)
