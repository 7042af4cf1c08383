"""How a collection is spread over the nodes of a Qdrant cluster."""

from typing import NamedTuple

MOST_REPLICAS = 3
"""By default. With one node down, the other two still confirm each write."""


class Spread(NamedTuple):
    """None leaves a value open."""

    shards: int | None = None
    replication: int | None = None
    write_consistency: int | None = None


def spread_for(wanted: Spread, before: Spread, nodes: int) -> Spread:
    """The settings come first, then what the generation before had, and then what survives the loss of a node.

    A single replica is Qdrant's own default and nobody's choice, so it is not handed on.
    """
    kept = before.replication if (before.replication or 1) > 1 else None
    replication = wanted.replication or kept or min(nodes, MOST_REPLICAS)
    majority = replication // 2 + 1 if replication > 2 else 1
    kept_consistency = before.write_consistency if replication == kept else None
    consistency = wanted.write_consistency or kept_consistency or majority
    return Spread(wanted.shards or before.shards, replication, min(consistency, replication))
