"""Two changes to aiokafka that it has no setting for. They hold for the whole process."""

from typing import Any

from aiokafka.codec import lz4_encode
from aiokafka.conn import AIOKafkaConnection, CloseReason

_send = AIOKafkaConnection.send


def patch_aiokafka() -> None:
    # Its level 9 takes ten times the CPU of level 0, to save a fifth of the bytes.
    lz4_encode.__defaults__ = (0,)
    AIOKafkaConnection.send = _send_if_open


def _send_if_open(connection: AIOKafkaConnection, request: Any, expect_response: bool = True) -> Any:
    """On a socket that has just broken uvloop raises a RuntimeError, which aiokafka does not retry."""
    if connection._writer and connection._writer.is_closing():
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
    return _send(connection, request, expect_response)
