"""Changes to aiokafka that it has no setting for. They hold for the whole process."""

from typing import Any

from aiokafka.codec import lz4_encode
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.consumer.fetcher import PartitionRecords

_send = AIOKafkaConnection.send
_consumer_record = PartitionRecords._consumer_record


def patch_aiokafka() -> None:
    # Its level 9 takes ten times the CPU of level 0, to save a fifth of the bytes.
    lz4_encode.__defaults__ = (0,)
    AIOKafkaConnection.send = _send_if_open
    PartitionRecords._consumer_record = _record


def as_fetched(value: bytes) -> bytes:
    """As a consumer's `value_deserializer`, it asks for the parser's own records, and not a copy of each."""
    return value


def _record(records: PartitionRecords, place: Any, record: Any) -> Any:
    return record if records._value_deserializer is as_fetched else _consumer_record(records, place, record)


def _send_if_open(connection: AIOKafkaConnection, request: Any, expect_response: bool = True) -> Any:
    """On a socket that has just broken uvloop raises a RuntimeError, which aiokafka does not retry."""
    if connection._writer and connection._writer.is_closing():
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
    return _send(connection, request, expect_response)
