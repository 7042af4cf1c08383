"""What a stage counts, by tenant. Counts are committed with its checkpoint, so a crash neither loses nor doubles any.

The text that Kafka keeps with an offset holds the totals, and the counts of a few tenants. When those outgrow it, they
move to the compacted topic `tenant-counts` as one more part of a chain, and the checkpoint names the chain. A long
chain is replaced by its sum.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import aclosing

import msgspec
from msgspec.structs import replace

from afterword.text import digest
from afterword_streams.log.checkpoints import ROOMY_BYTES, to_metadata
from afterword_streams.log.protocol import Chain, Checkpoint, Codec, Log, Outgoing, Span, encode

ByTenant = Mapping[str, Mapping[str, int]]

MIN_PARTS = 64
_PART_BYTES = 3600
"""About how large a part is before compression."""
NOBODY = ""
"""Stands for the tenant of a record that has none, or cannot be read."""
GAUGE = "open_"
"""A figure whose name starts so replaces the one before it. All others add up."""
BY_TRIGGER = "by:"
"""Starts the name of a tenant's figure for one trigger, such as `by:idle:tokens`. The totals leave these out."""


class _Part(msgspec.Struct, tag="tenant-counts.v1"):
    tenants: dict[str, dict[str, int]]


_decode_part = Codec(msgspec.json.Decoder(_Part))


class Tally(defaultdict[str, Counter[str]]):
    """Counts by tenant. Each is called `name` or `name:label`."""

    def __init__(self) -> None:
        super().__init__(Counter)

    def total(self) -> Counter[str]:
        """Over all tenants and `NOBODY`, without the gauges and the figures by trigger."""
        counts: Counter[str] = Counter()
        for each in self.values():
            counts.update(each)
        return totals_in(counts)

    def of_tenants(self) -> ByTenant:
        return {tenant_id: counts for tenant_id, counts in self.items() if tenant_id != NOBODY}


def totals_in(counts: Mapping[str, int]) -> Counter[str]:
    return Counter({name: n for name, n in counts.items() if n and not name.startswith((GAUGE, BY_TRIGGER))})


def by_trigger(trigger: str, counts: Mapping[str, int], turns: int = 0) -> Counter[str]:
    """What `afterword usage` shows of these counts, named for what caused the work."""
    figures = {name: counts.get(name, 0) for name in ("model_calls", "nanodollars", "store_writes")}
    figures |= {
        "turns": turns,
        "windows": sum(n for name, n in counts.items() if name.startswith("windows:")),
    }
    figures["tokens"] = counts.get("tokens:prompt", 0) + counts.get("tokens:completion", 0)
    return Counter({f"{BY_TRIGGER}{trigger}:{name}": n for name, n in figures.items() if n})


def added(parts: Iterable[ByTenant]) -> dict[str, dict[str, int]]:
    """The sum of counts that are given oldest first."""
    sums: dict[str, dict[str, int]] = {}
    for part in parts:
        for tenant_id, counts in part.items():
            own = sums.setdefault(tenant_id, {})
            for name, amount in counts.items():
                if name.startswith(GAUGE):
                    own[name] = amount
                elif amount:
                    own[name] = own.get(name, 0) + amount
    return sums


class TenantCounts:
    """Those of one group, on one partition of one of its inputs."""

    def __init__(self, log: Log, topic: str, group: str, input: str, partition: int) -> None:
        """`topic` is `tenant-counts`."""
        self._log, self._topic, self._name = log, topic, digest(group, input, str(partition))

    async def read(self, checkpoint: Checkpoint) -> dict[str, dict[str, int]]:
        return added([*await self._parts(checkpoint.chain), checkpoint.tenants])

    async def fitted(self, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint, with its counts by tenant moved to the topic if it is too large with them."""
        if not checkpoint.tenants or len(to_metadata(replace(checkpoint, waiting_on=""))) <= ROOMY_BYTES:
            return checkpoint
        chain = checkpoint.chain
        if chain and chain.parts < chain.most_parts:
            value = encode(_Part(checkpoint.tenants))
        else:
            value = encode(_Part(await self.read(checkpoint)))
            # The new chain has other keys, so compaction leaves the old one whole until this one is committed.
            side, start = 1 - chain.side if chain else 0, await self._log.end(self._topic, 0)
            chain = Chain(side, start, 0, max(MIN_PARTS, len(value) // _PART_BYTES), "")
        await self._log.append(self._topic, [Outgoing(0, self._key(chain, chain.parts), value)])
        return replace(checkpoint, tenants={}, chain=replace(chain, parts=chain.parts + 1, last=_mark(value)))

    async def _parts(self, chain: Chain | None) -> list[ByTenant]:
        """An owner that crashed may have written a part that it never committed. The later copy counts."""
        if chain is None:
            return []
        keys = [self._key(chain, number) for number in range(chain.parts)]
        found: dict[bytes | None, ByTenant] = {key: {} for key in keys}
        span = Span(chain.start, await self._log.end(self._topic, 0))
        async with aclosing(self._log.read(self._topic, 0, span)) as batches:
            async for batch in batches:
                for record in batch.records:
                    if record.key in found and (part := _decode_part.unless_damaged(record)):
                        found[record.key] = part.tenants
                        if record.key == keys[-1] and _mark(record.value or b"") == chain.last:
                            return list(found.values())
        return list(found.values())

    def _key(self, chain: Chain, number: int) -> bytes:
        return f"{self._name}/{chain.side}/{number}".encode()


def _mark(value: bytes) -> str:
    return digest(value.decode(), size=4)
