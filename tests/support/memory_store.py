"""`TrackedStore` in a dictionary, for tests that run thousands of histories. It finds nothing similar."""

from collections import defaultdict

from msgspec.structs import replace

from afterword_sinks.qdrant.position import Position


class MemoryStore:
    def __init__(self):
        self.by_scope = defaultdict(dict)
        self.positions = {}

    async def get(self, scope, ids):
        return [self.by_scope[scope][id] for id in ids if id in self.by_scope[scope]]

    async def find(self, scope, keys):
        return [entry for entry in self.by_scope[scope].values() if not set(keys).isdisjoint(entry.keys)]

    async def entries(self, scope):
        return list(self.by_scope[scope].values())

    async def similar(self, scope, drafts, limit, among=()):
        return [[] for _ in drafts]

    async def write(self, entries):
        for entry in entries:
            held = self.by_scope[entry.scope].get(entry.id)
            if held is None or held.version < entry.version:
                self.by_scope[entry.scope][entry.id] = entry

    async def holds(self, entries):
        held = [self.by_scope[each.scope].get(each.id) for each in entries]
        return all(old and old.version >= new.version for old, new in zip(held, entries, strict=True))

    async def marked(self, partition):
        return (await self.position(partition)).applied

    async def position(self, partition):
        return self.positions.get(partition, Position())

    async def positions_of(self, partitions):
        return {partition: await self.position(partition) for partition in partitions}

    async def claim(self, partition, stamp):
        self.positions[partition] = replace(await self.position(partition), stamp=stamp)

    async def advance(self, partition, stamp, to):
        if (await self.position(partition)).stamp == stamp:
            self.positions[partition] = to

    async def ensure(self):
        """It always exists."""

    async def flush(self):
        """It has no disk."""

    def snapshot(self):
        return {scope: dict(entries) for scope, entries in self.by_scope.items()}, dict(self.positions)

    def restore(self, snapshot=({}, {})):
        """With no snapshot, it is emptied."""
        self.by_scope = defaultdict(dict, {scope: dict(entries) for scope, entries in snapshot[0].items()})
        self.positions = dict(snapshot[1])

    async def scopes(self, tenant_id=None, expired_before_us=None, user_id=None, keys=()):
        def due(entry):
            return expired_before_us is None or (entry.expires_us or expired_before_us) < expired_before_us

        return [
            scope
            for scope, entries in self.by_scope.items()
            if tenant_id in (None, scope.tenant_id)
            and user_id in (None, scope.user_id)
            and any(map(due, entries.values()))
            and (not keys or any(key in each.keys for each in entries.values() for key in keys))
        ]
