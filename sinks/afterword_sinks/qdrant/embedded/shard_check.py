"""Whether the files of an embedded shard can be trusted.

The engine does not check its files. With one damaged it may lose points, ignore writes or
crash the process. So a shard gets a checksum when it is closed, which is compared before it is
opened again. A shard without one, as after a crash, is tried out in a child process.
"""

import errno
import os
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

_CHECKSUM_FILE = "checksum.json"
_COUNT_FILE = "count.json"
_BLOCK = 2**16
_ZEROS = bytes(_BLOCK)


class _Checksum(msgspec.Struct, tag="shard-checksum.v1"):
    crc32: int


class _Count(msgspec.Struct, tag="shard-count.v1"):
    """How many points were flushed. A removed memory stays as a tombstone, so the count never falls."""

    points: int


def is_sound(shard: Path) -> bool:
    """Call it only while the shard is closed."""
    if not (any(shard.glob("segments/*")) and any(shard.glob("wal/*"))):
        return False
    try:
        recorded = msgspec.json.decode((shard / _CHECKSUM_FILE).read_bytes(), type=_Checksum)
    except (FileNotFoundError, ValueError):
        return _passes_trial(shard)
    return recorded == _checksum(shard)


def note_opened(shard: Path) -> None:
    (shard / _CHECKSUM_FILE).unlink(missing_ok=True)


def note_flushed(shard: Path, points: int) -> None:
    (shard / _COUNT_FILE).write_bytes(msgspec.json.encode(_Count(points)))


def note_closed(shard: Path) -> None:
    """If the checksum cannot be written, the shard is tried out before its next use instead."""
    with suppress(OSError):
        (shard / _CHECKSUM_FILE).write_bytes(msgspec.json.encode(_checksum(shard)))


def _passes_trial(shard: Path) -> bool:
    try:
        points = msgspec.json.decode((shard / _COUNT_FILE).read_bytes(), type=_Count).points
    except (FileNotFoundError, ValueError):
        points = _points_tracked(shard)
    command = [sys.executable, "-P", str(Path(__file__).with_name("shard_trial.py")), str(shard), str(points)]
    # Its output is dropped, since the engine's errors may quote a memory.
    if subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode:
        return False
    note_flushed(shard, points)
    note_closed(shard)
    return True


def _points_tracked(shard: Path) -> int:
    """The least number of points that the engine's own id files imply, for a shard with no recorded count.

    Each of the two files has an entry per point, so if one is cut short, the other tells.
    """
    return max(
        sum(path.stat().st_size for path in shard.glob(f"segments/*/*id_tracker.{name}")) // entry_bytes
        for name, entry_bytes in (("versions", 8), ("mappings", 21))
    )


def _checksum(shard: Path) -> _Checksum:
    crc = 0
    for path in sorted(shard.rglob("*")):
        if path.is_file() and path.name != _CHECKSUM_FILE:
            crc = zlib.crc32(f"{path.relative_to(shard)}:{path.stat().st_size}".encode(), crc)
            for position, block in _filled_blocks(path):
                crc = zlib.crc32(block, zlib.crc32(position.to_bytes(8), crc))
    return _Checksum(crc)


def _filled_blocks(path: Path) -> Iterator[tuple[int, bytes]]:
    """Blocks of zeros are left out, so that a copy has the same checksum with or without its holes."""
    with path.open("rb", buffering=0) as file:
        position = 0
        while True:
            try:
                position = file.seek(position, os.SEEK_DATA) // _BLOCK * _BLOCK
            except OSError as error:
                if error.errno == errno.ENXIO:  # No data follows.
                    return
                raise
            block = os.pread(file.fileno(), _BLOCK, position)
            if block != _ZEROS[: len(block)]:
                yield position, block
            position += _BLOCK
