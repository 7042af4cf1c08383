"""A checkpoint as the text that Kafka keeps with a committed offset.

Apache Kafka takes 4,096 bytes of it by default, and Azure Event Hubs 1,024. Checkpoints keep to the lower figure:
a long one is compressed, and counts by tenant move to a topic. Only a long list of waiting tenants goes beyond it.
"""

import zlib
from base64 import b85decode, b85encode
from collections.abc import Awaitable, Callable

import msgspec
import structlog
from msgspec.structs import replace

from afterword.errors import Misconfigured
from afterword_streams.log.protocol import Checkpoint

logger = structlog.get_logger()

ROOMY_BYTES = 1024 - 200
"""Leaves room for a `waiting_on`, which must be committed even while nothing can be appended."""
_COMPRESSED = "zlib:"
_BRIEF_CHARACTERS = 80


class MetadataTooLarge(Misconfigured):
    """The broker refused a commit for the length of its text."""


def to_metadata(checkpoint: Checkpoint) -> str:
    plain = msgspec.json.encode(checkpoint)
    if len(plain) <= ROOMY_BYTES:
        return plain.decode()
    return _COMPRESSED + b85encode(zlib.compress(plain)).decode()


def from_metadata(offset: int, metadata: str) -> Checkpoint:
    """An operator may have moved the offset with Kafka's own tools, which keep no counts."""
    packed = metadata.removeprefix(_COMPRESSED)
    try:
        plain = metadata if packed == metadata else zlib.decompress(b85decode(packed))
        checkpoint = msgspec.json.decode(plain, type=Checkpoint)
    except (ValueError, zlib.error):
        return Checkpoint(offset, offset)
    if checkpoint.offset == offset:
        return checkpoint
    return Checkpoint(offset, offset, checkpoint.counts, tenants=checkpoint.tenants, chain=checkpoint.chain)


async def commit_what_fits(checkpoint: Checkpoint, commit: Callable[[str], Awaitable[None]]) -> None:
    """If the broker refuses it as too long, go without the figures that only `afterword status` reads.

    If the cursors of waiting tenants still do not fit, the last commit stays, and a new owner reads again from there.
    """
    try:
        return await commit(to_metadata(checkpoint))
    except MetadataTooLarge:
        cause = checkpoint.waiting_on[:_BRIEF_CHARACTERS]
    try:
        await commit(to_metadata(replace(checkpoint, snapshot={}, waiting_tenants={}, waiting_on=cause)))
    except MetadataTooLarge:
        if not checkpoint.aside:
            raise
        logger.warning("too many tenants wait for a checkpoint to name them", tenants=len(checkpoint.aside))
