"""Which entries new mentions bear on, and what must be written. `archive.py` says why not all are read."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from afterword.records import Scope
from afterword_core.entries import Entry, Mention, Removal, Statement, mentions_in, statements_in
from afterword_core.rules import changes
from afterword_core.rules.echoes import Echoes
from afterword_core.rules.keys import WORDED
from afterword_core.rules.mentions import offers, wants, withdraws
from afterword_streams.consolidate import archive

Find = Callable[[Iterable[str]], Awaitable[list[Entry]]]
Everything = Callable[[], Awaitable[list[Entry]]]
Suspects = Callable[[Mention], set[str]]
EchoTests = dict[tuple[Removal, ...], Callable[[Statement], bool]]
"""By marks. Fitting a forget plans it several times, and each would read the words of every memory again."""

_WORDED = WORDED, archive.ARCHIVED + WORDED


def first_keys(mentions: Iterable[Mention], suspects: Suspects) -> set[str]:
    """What `Planner.plan` looks up first."""
    return {key for each in mentions for key in (archive.TAIL, *_WORDED, *wants(each), *suspects(each))}


class Planner:
    def __init__(
        self,
        scope: Scope,
        find: Find,
        suspects: Suspects,
        everything: Everything,
        echo_tests: EchoTests,
    ) -> None:
        self._scope, self._find, self._suspects, self._everything = scope, find, suspects, everything
        self._echo_tests = echo_tests

    async def plan(self, mentions: Sequence[Mention]) -> changes.Change:
        """If a mention loses its text, the others of its turn are read too: their quotes may hold its words."""
        echoes = await self._stored_echoes(mentions)
        change = await self._plan(mentions, echoes)
        turns = {each.turn for entry in change.writes for each in entry.statements if not each.claim} - {""}
        stored = await self._find(turns) if turns else []
        others = [each for entry in stored for each in entry.mentions if each.claim and each.turn in turns]
        if not others:
            return change
        return change._replace(writes=(await self._plan([*mentions, *others], echoes)).writes)

    async def _plan(self, mentions: Sequence[Mention], echoes: Sequence[Mention]) -> changes.Change:
        if not mentions:
            return changes.add(self._scope, [], [])
        found = await self._find(first_keys(mentions, self._suspects))
        archive_ends = [each.mentions[0].said_us for each in found if archive.TAIL in each.keys]
        echoing = [*self._echoed(mentions, found), *echoes]
        stored = await self._related([*mentions, *echoing], in_archive=bool(echoing))
        tails: dict[str, Entry] = {}
        if archive_ends and not echoing:
            tails, others = await self._tails(stored, mentions, max(archive_ends))
            stored = await self._related(others, in_archive=True)
            if not tails.keys().isdisjoint(stored):
                tails, stored = {}, await self._related(mentions, in_archive=True)
            stored |= tails
        before = list(map(archive.restored, stored.values()))
        change = changes.add(self._scope, before, mentions)
        if not (archive_ends or len(stored) + len(change.writes) >= 2 * archive.KEPT):
            return change
        after = {each.id: replace(each, version=0) for each in [*before, *change.writes]}
        filed = [
            each for chain in archive.chains(list(after.values())) for each in await self._file(chain, tails)
        ]
        unchanged = {id: replace(each, version=0) for id, each in stored.items()}
        return change._replace(writes=[each for each in filed if unchanged.get(each.id) != each])

    def _echoed(self, mentions: Sequence[Mention], found: Sequence[Entry]) -> list[Mention]:
        """The stored forgets that only their words tie to these mentions."""
        stored = Echoes(self._scope, (each for each in mentions_in(found) if isinstance(each, Removal)))
        said = statements_in(mentions)
        return [mark for each in said for mark in (*stored.in_text(each), *stored.in_quote(each))]

    async def _stored_echoes(self, mentions: Sequence[Mention]) -> list[Statement]:
        """The stored statements that only their words tie to these mentions. It reads the whole scope."""
        marks = tuple(
            replace(each, trims=()) for each in mentions if isinstance(each, Removal) and each.names
        )
        if not marks:
            return []
        if marks not in self._echo_tests:
            new = Echoes(self._scope, marks)
            self._echo_tests[marks] = cache(lambda each: bool(new.in_text(each) or new.in_quote(each)))
        return list(filter(self._echo_tests[marks], statements_in(mentions_in(await self._everything()))))

    async def _related(self, mentions: Sequence[Mention], *, in_archive: bool) -> dict[str, Entry]:
        """By id, the entries that bear on these mentions, those that bear on theirs, and so on."""
        related: dict[str, Entry] = {}
        frontier = mentions
        prefixes = ("", archive.ARCHIVED) if in_archive else ("",)
        while frontier:
            certain = {prefix + key for each in frontier for key in wants(each) for prefix in prefixes}
            suspecting: dict[str, list[Mention]] = defaultdict(list)
            for mention in frontier:
                for key in (prefix + key for key in self._suspects(mention) for prefix in prefixes):
                    suspecting[key].append(mention)
            found = [
                entry
                for entry in await self._find([*certain, *suspecting])
                if entry.id not in related
                and (not certain.isdisjoint(entry.keys) or _withdrawal(suspecting, entry))
            ]
            related |= {entry.id: entry for entry in found}
            frontier = [mention for entry in found for mention in entry.mentions]
        return related

    async def _tails(
        self, stored: Mapping[str, Entry], mentions: Sequence[Mention], archive_end_us: int
    ) -> tuple[dict[str, Entry], list[Mention]]:
        """The entries of the tails that some mentions only extend, and the mentions that need more."""
        unplaced = [
            Entry(
                f"new {each.id}",
                self._scope,
                "current",
                mentions=(each,),
                keys=tuple(offers(self._scope, each)),
            )
            for each in mentions
        ]
        tails: dict[str, Entry] = {}
        others: list[Mention] = []
        for chain in archive.chains([*stored.values(), *unplaced]):
            tail = [each for each in chain if each.id in stored]
            new = [each.mentions[0] for each in chain if each.id not in stored]
            has_archive = any(archive.TAIL in each.keys for each in tail)
            recent = bool(new) and min(each.said_us for each in new) > archive_end_us
            if (
                has_archive
                and recent
                and archive.extends(tail, new, await self._find(archive.witness_keys(new)))
            ):
                tails |= {each.id: each for each in tail}
            else:
                others += [mention for each in chain for mention in each.mentions]
        return tails, others

    async def _file(self, chain: list[Entry], tails: Mapping[str, Entry]) -> list[Entry]:
        """The chain with the keys that it is stored under."""
        old = archive.due(chain)
        if not any(each.id in tails for each in chain):
            return archive.archived(chain, old, ()) if old else chain
        witnesses = await self._find(
            archive.witness_keys(mention for each in old for mention in each.mentions)
        )
        return archive.archived(chain, old, {key for each in witnesses for key in each.keys})


def _withdrawal(suspecting: Mapping[str, Sequence[Mention]], entry: Entry) -> bool:
    return any(
        withdraws(one, other) or withdraws(other, one)
        for key in entry.keys
        for one in suspecting.get(key, ())
        for other in entry.mentions
    )
