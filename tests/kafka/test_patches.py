import asyncio

import pytest
import uvloop
from aiokafka.codec import lz4_decode, lz4_encode
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from afterword_streams.backends.kafka.patches import patch_aiokafka


def test_a_socket_that_has_just_broken_gives_an_error_that_is_retried(bootstrap):
    async def send_on_a_broken_socket():
        host, port = bootstrap.split(":")
        connection = await create_conn(host, int(port))
        connection._writer.transport.abort()
        await asyncio.sleep(0)
        assert connection._writer, "aiokafka has already noticed"
        try:
            await connection.send(MetadataRequest([]))
        finally:
            connection.close()

    patch_aiokafka()
    with pytest.raises(KafkaConnectionError):
        uvloop.run(send_on_a_broken_socket())


def test_batches_are_compressed_at_the_fast_level():
    patch_aiokafka()
    text = " ".join(str(n * n) for n in range(5000)).encode()
    assert lz4_encode(text) == lz4_encode(text, 0) != lz4_encode(text, 9)
    assert lz4_decode(lz4_encode(text)) == text
