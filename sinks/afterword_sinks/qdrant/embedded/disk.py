"""Checking for free space before a write.

Qdrant's engine writes through mapped, sparse files. On a full disk such a write raises no
error: the system kills the process with SIGBUS.
"""

import math
import shutil
from pathlib import Path

from afterword.errors import Unavailable

MIB = 2**20


def require_room(folder: Path, needed: int, purpose: str) -> None:
    """Raises `Unavailable` unless the folder's disk has `needed` bytes free."""
    if (free := shutil.disk_usage(folder).free) < needed:
        raise Unavailable(
            f"not enough disk space to {purpose} in {folder}: it needs {math.ceil(needed / MIB):,} MiB"
            f" and {free // MIB:,} MiB are free, so free some"
        )


def bytes_on_disk(folder: Path) -> int:
    """The holes of sparse files are not counted."""
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))
