"""A program that exits with 0 if a shard can be read and written.

Its arguments are the shard's folder and the number of points that it must hold at least.
It runs as a child process, because damaged files can crash the engine. It imports nothing of
Afterword, so that it starts quickly.
"""

import json
import sys
from array import array
from collections import Counter
from pathlib import Path

import qdrant_edge as edge

_SPARE_ID = 2**53
"""No memory, and no partition's position, has this id."""
_INDEXED = ("tenant_id", "user_id", "scope", "status")


def reads_agree_with_indexes(shard: edge.EdgeShard) -> bool:
    """Reads every point. Each must have its payload, and be counted by the indexes that scope a query."""
    held: Counter[str] = Counter()
    start = None
    while True:
        request = edge.ScrollRequest(offset=start, limit=512, with_payload=True, with_vector=True)
        records, start = shard.scroll(request)
        for record in (each for each in records if each.id != _SPARE_ID):
            payload = record.payload or {}
            if "version" not in payload:
                return False
            held.update(field for field in _INDEXED if field in payload)
        if start is None:
            return all(_indexed(shard, field) >= held[field] for field in _INDEXED)


def takes_overwrites(shard: edge.EdgeShard, folder: Path, last_operation: int) -> bool:
    """A shard whose write-ahead log was lost numbers its operations from zero, and ignores overwrites."""
    shard.update(edge.UpdateOperation.upsert_points([edge.Point(_SPARE_ID, {}, {})]))
    shard.update(edge.UpdateOperation.delete_points([_SPARE_ID]))
    shard.flush()
    now = _last_operation(folder)
    # The engine skips a write to a point whose stored operation number is higher than the write's.
    stored = (array("Q", path.read_bytes()) for path in folder.glob("segments/*/*id_tracker.versions"))
    return now > last_operation and all(max(each, default=0) <= now for each in stored)


def _indexed(shard: edge.EdgeShard, field: str) -> int:
    return sum(hit.count for hit in shard.facet(edge.FacetRequest(field, limit=2**31)).hits)


def _last_operation(folder: Path) -> int:
    states = (json.loads(path.read_bytes()) for path in folder.glob("segments/*/segment.json"))
    return max(int(state["version"] or 0) for state in states)


def main(folder: Path, points: int) -> bool:
    segments, last_operation = set(folder.glob("segments/*")), _last_operation(folder)
    shard = edge.EdgeShard.load(str(folder))
    try:
        # The engine deletes a segment that it takes for half made, and goes on with an empty one.
        kept = segments <= set(folder.glob("segments/*")) and shard.info().points_count >= points
        return kept and reads_agree_with_indexes(shard) and takes_overwrites(shard, folder, last_operation)
    finally:
        shard.close()


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]), int(sys.argv[2])))
