"""One scope's entries during a round: those read from the store, as changed by the writes staged so far."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.records import Claim, Scope
from afterword_core.entries import Entry, Mention, mentions_in, statements_in
from afterword_core.ports import Store
from afterword_core.rules import changes, merging
from afterword_core.rules.derive import derive
from afterword_core.rules.forget_requests import wide_keys
from afterword_core.rules.keys import BY, MERGED, UNJUDGED
from afterword_core.rules.mentions import suspects
from afterword_sinks.qdrant.store import ScopedStore
from afterword_streams.consolidate.archive import ARCHIVED
from afterword_streams.consolidate.changes import Cause, Steps, with_step
from afterword_streams.consolidate.planning import EchoTests, Planner, first_keys
from afterword_streams.ledger.merges import Merges
from afterword_streams.log.protocol import encode
from afterword_streams.runtime.containment import rejection

MAX_MEMORY_BYTES = 900_000
"""So that it fits one message on any broker. The rules keep a memory's record far smaller."""
_PREFETCHED = 128


class Workspace:
    def __init__(self, store: Store, scope: Scope, merges: Merges | None = None) -> None:
        self.store, self.scope, self.merges = store, scope, merges or Merges()
        self.suspects = cache(partial(suspects, scope))
        self.writes: dict[str, Entry] = {}
        self._entries: dict[str, Entry] = {}
        self.stored: dict[str, Entry] = {}
        """The memories that were read, as the store has them."""
        self.cause = Cause()
        """Of what is staged from now on."""
        self.steps: dict[str, Steps] = {}
        self._asked: set[str] = set()
        self._sampled: set[str] = set()
        self._echo_tests: EchoTests = {}
        self._has_all = False
        self._ids_by_key: dict[str, set[str]] = defaultdict(set)

    @property
    def memories_written(self) -> list[tuple[Cause, Entry]]:
        """Entries that only record a forget or a removal are not memories, and do not count."""
        last = (steps[-1] for steps in self.steps.values())
        return [(cause, each) for cause, each in last if each.status != "removed" or each.id in self.stored]

    @property
    def planner(self) -> Planner:
        return Planner(self.scope, self.find, self.suspects, self.everything, self._echo_tests)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the work fails, or stages what cannot be appended, its writes are undone and `Rejected` is raised."""
        before, steps = dict(self.writes), dict(self.steps)
        try:
            yield
            for id, entry in self.writes.items():
                if entry is not before.get(id) and len(encode(entry)) > MAX_MEMORY_BYTES:
                    raise Rejected("unwritable", f"a memory would be over {MAX_MEMORY_BYTES:,} bytes")
        except Exception as error:
            for held in (self.writes, self._entries, self._asked, self._sampled, self._ids_by_key):
                held.clear()
            self._has_all = False
            self.stage(before.values())
            self.steps = steps
            raise rejection(error) from None

    async def find(self, keys: Iterable[str]) -> list[Entry]:
        wanted = set(keys)
        if not self._has_all and (missing := wanted - self._asked):
            self._learn(await self.store.find(self.scope, missing))
            self._asked |= missing
        ids = {id for key in wanted for id in self._ids_by_key.get(key, ())}
        return [self._entries[id] for id in sorted(ids)]

    async def sample(self, key: str, limit: int) -> list[Entry]:
        """As `find`, but it reads no more than so many. The store's work then does not grow with the user."""
        if key in self._asked or not isinstance(self.store, ScopedStore):
            return await self.find([key])
        if key not in self._sampled:
            self._learn(await self.store.find_first(self.scope, [key], limit))
            self._sampled.add(key)
        return [self._entries[id] for id in sorted(self._ids_by_key.get(key, ()))]

    async def get(self, id: str) -> Entry | None:
        if id not in self._entries:
            self._learn(await self.store.get(self.scope, [id]))
        return self._entries.get(id)

    async def resolve(self, id: str) -> Entry | None:
        """The memory behind an id. Ids come from a memory's oldest source, so a late older one changes it."""
        entry, seen = await self.get(id), set()
        while entry and entry.moved_to and entry.id not in seen:
            seen.add(entry.id)
            entry = await self.get(entry.moved_to)
        return entry if entry and entry.status != "removed" else None

    async def everything(self) -> list[Entry]:
        if not self._has_all:
            self._learn(await self.store.entries(self.scope))
            self._has_all = True
        return list(self._entries.values())

    async def prefetch(self, mentions: Iterable[Mention]) -> None:
        """Read in one query what `plan` will first look up for these mentions."""
        new = list(mentions)
        sessions = {each.session for each in statements_in(new) if each.session}
        keys = {each.turn for each in new} | sessions | {wide_keys(self.scope)[0]}
        keys |= first_keys(new, self.suspects)
        if isinstance(self.store, ScopedStore) and not (self._asked or self._has_all):
            # Nearly always nothing awaits a review, which then needs no query of its own. But thousands may.
            self._learn(found := await self.store.find_first(self.scope, keys | {UNJUDGED}, _PREFETCHED))
            if len(found) < _PREFETCHED:
                self._asked = keys | {UNJUDGED}
        await self.find(keys)

    async def plan(self, mentions: Sequence[Mention]) -> changes.Change:
        """What adding these mentions would change. Nothing is staged."""
        change = await self.planner.plan(mentions)
        if isinstance(self.store, ScopedStore):
            # Once a memory is committed to the log, a failure to embed it would stop the whole partition.
            known = {old.text for each in change.writes if (old := self._entries.get(each.id))}
            texts = {each.text for each in change.writes if each.status != "removed"}
            await self.store.try_embedding(sorted(texts - known))
        return change

    async def meet(self, mentions: Sequence[Mention]) -> None:
        """Let the forgets that came from former ids find these mentions. It changes keys, and no memory."""
        if not self.merges.has_former(self.scope):
            return
        waiting = await self.find([MERGED, ARCHIVED + MERGED])
        if keys := merging.keys_met(self.scope, waiting, mentions):
            self.stage(merging.rekey(self.scope, await self.everything(), keys))

    def keyed(self, claim: Claim) -> Claim:
        """In a group, what a former id says is its account's."""
        ids = self.merges.ids_of(self.scope, claim.member)
        return replace(claim, keyed_as=ids[0]) if claim.member in ids[1:] else claim

    async def join(self, authors: Iterable[str]) -> None:
        """Make one member of each of these and the other ids of theirs that have spoken in this group."""
        for account, *former in sorted({tuple(self.merges.ids_of(self.scope, each)) for each in authors}):
            if not (spoke := [id for id in former if await self.find(member_keys([id]))]):
                continue
            ids = [account, *spoke]
            own = mentions_in(await self.find(member_keys(ids)))
            if merging.joined(self.scope, own, ids) != own:
                before = await self.everything()
                after = derive(self.scope, merging.joined(self.scope, mentions_in(before), ids))
                self.stage(changes.difference(before, after))

    async def add(self, mentions: Sequence[Mention]) -> Counter[str]:
        await self.meet(mentions)
        return self.accept(await self.plan(mentions))

    def accept(self, change: changes.Change) -> Counter[str]:
        self.stage(change.writes)
        return Counter({f"operations:{name}": amount for name, amount in change.operations.items()})

    def stage(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.writes[entry.id] = entry
            self.steps[entry.id] = with_step(self.steps.get(entry.id, ()), self.cause, entry)
            self._index(entry)

    def _learn(self, stored: Iterable[Entry]) -> None:
        for entry in stored:
            if entry.id not in self._entries:
                self._index(entry)
                if entry.status != "removed":
                    self.stored[entry.id] = entry

    def _index(self, entry: Entry) -> None:
        if old := self._entries.get(entry.id):
            for key in old.keys:
                self._ids_by_key[key].discard(entry.id)
        self._entries[entry.id] = entry
        for key in entry.keys:
            self._ids_by_key[key].add(entry.id)


def member_keys(ids: Iterable[str]) -> list[str]:
    return [prefix + BY + each for each in ids for prefix in ("", ARCHIVED)]
