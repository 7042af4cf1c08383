"""The ways in which a file goes bad."""

import os
import random


def _overwrite(path, start, length):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(random.Random(1).randbytes(length))


DAMAGE = {
    "garbage": lambda path: _overwrite(path, 0, min(path.stat().st_size, 2**16)),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: os.truncate(path, 0),
    "missing": lambda path: path.unlink(),
}
PAST_THE_HEADER = {"garbage past the header": lambda path: _overwrite(path, 4096, path.stat().st_size - 4096)}
"""SQLite opens such a file without complaint, and fails at the first query."""


def damage(folder, pattern, how):
    paths = [path for path in folder.glob(pattern) if path.is_file()]
    assert paths, pattern
    for path in paths:
        (DAMAGE | PAST_THE_HEADER)[how](path)
