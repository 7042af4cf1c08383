"""Which of a partition's records are finished, in memory, or set aside. There is no I/O here."""

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from afterword_streams.log.protocol import Checkpoint, Cursor, Whose
from afterword_streams.runtime.context import Wait
from afterword_streams.runtime.tally import Tally, totals_in

MAX_CURSOR_BYTES = 1536
"""The cursors' share of the 4,096 bytes that Kafka keeps with a committed offset."""
_SMALLEST_CURSOR_BYTES = 10


@dataclass(slots=True)
class _Slot:
    """A record that was read and is not yet counted."""

    whose: Whose
    weight: int = 0
    """Its share of the read-ahead. It is 0 once the record is finished, or dropped from memory."""
    counts: Mapping[str, int] | None = None
    """Set when it is finished."""


@dataclass(eq=False)
class Lane:
    backfill: bool = False
    offsets: deque[int] = field(default_factory=deque)
    """Of its records that were read and are not yet counted, in order."""
    load: int = 0
    """The weight of those that are in memory."""
    skipped_from: int | None = None
    """Where to go back for its records. None while it takes them as they arrive."""
    skipped_to: int = 0
    """None of its records at or after this offset was skipped."""
    skips: int = 0
    """At most so many of its records lie between the two."""
    wait: Wait | None = None

    def skip(self, offset: int) -> None:
        self.skips = 1 if self.skipped_from is None else self.skips + 1
        self.skipped_from = offset if self.skipped_from is None else min(offset, self.skipped_from)
        self.skipped_to = max(self.skipped_to, offset + 1)

    def caught_up_to(self, offset: int) -> None:
        if self.skipped_from is not None and offset > self.skipped_from:
            self.skipped_from = offset if offset < self.skipped_to else None

    def missed(self, offset: int) -> bool:
        """Whether the record at this offset is one that it must go back for."""
        return self.skipped_from is not None and offset >= self.skipped_from


class Lanes:
    """A record belongs to its user's lane, or else its tenant's, or else everybody's.

    Everybody's lane for live records is the main one. Backfill has lanes of its own, and is never in that.

    A lane's records below its cursor are all counted, and none of the others is. No cursor passes the main one.
    """

    def __init__(self, start: Checkpoint) -> None:
        self.main = Lane()
        self.aside = {each.whose: Lane(each.backfill) for each in start.aside}
        self.end = start.resume
        """The offset after the last record that the main reader has seen."""
        self.loads: Counter[bool] = Counter()
        """The weight in memory, by whether it is backfill."""
        for cursor, lane in zip(start.aside, self.aside.values(), strict=True):
            if cursor.offset < self.end:
                lane.skipped_from, lane.skipped_to, lane.skips = (
                    cursor.offset,
                    self.end,
                    self.end - cursor.offset,
                )
        self._slots: dict[int, _Slot] = {}
        self._behind_cursors = Tally()
        """Of the records that a cursor has passed, until a checkpoint can hold the cursors."""
        self._uncounted: Counter[str] = Counter()
        """Of the records that are finished, but lie beyond an unfinished one."""
        self._last_that_fit = replace(start, waiting_on="", waiting_tenants={})

    def of(self, whose: Whose) -> Lane:
        if not self.aside:
            return self.main
        return next((self.aside[each] for each in whose.widening if each in self.aside), self.main)

    def users_in_memory(self) -> set[Whose]:
        return {slot.whose for slot in self._slots.values() if slot.weight}

    def workable(self, end: int) -> int:
        """How many live records below `end` are unfinished and need not wait.

        It is an upper bound while records are unread, since whose they are is not known.
        """
        moving = [each for each in (self.main, *self.aside.values()) if not (each.wait or each.backfill)]
        in_memory = sum(self._slots[offset].weight > 0 for lane in moving for offset in lane.offsets)
        skipped = (
            min(each.skips, each.skipped_to - each.skipped_from)
            for each in moving
            if each.skipped_from is not None
        )
        return in_memory + sum(skipped) + max(0, end - self.end)

    def heaviest_in_main(self) -> tuple[str, int]:
        """The tenant with the most weight in the main lane, and that weight."""
        loads: Counter[str] = Counter()
        for slot in map(self._slots.__getitem__, self.main.offsets):
            loads[slot.whose.tenant_id] += slot.weight
        return loads.most_common(1)[0]

    def begin(self, offset: int, whose: Whose, weight: int) -> bool:
        """False for a record that is read a second time, and is finished or still in memory."""
        if offset not in self._slots:
            self._slots[offset] = _Slot(whose)
            self.of(whose).offsets.append(offset)
        slot = self._slots[offset]
        if slot.weight or slot.counts is not None:
            return False
        self._weigh(slot, max(1, weight))
        return True

    def finish(self, offset: int, counts: Mapping[str, int]) -> None:
        slot = self._slots[offset]
        slot.counts = counts
        self._weigh(slot, 0)
        self._uncounted.update(counts)

    def drop(self, offsets: Iterable[int]) -> None:
        """These left memory unfinished, so their lanes must go back for them."""
        for offset in offsets:
            slot = self._slots[offset]
            self._weigh(slot, 0)
            self.of(slot.whose).skip(offset)

    def split_off(self, whose: Whose) -> Lane:
        """Their lane. A new one takes over their records from the lane that had them."""
        if whose in self.aside:
            return self.aside[whose]
        old = self.of(whose)
        lane = self.aside[whose] = Lane(
            whose.backfill, skipped_from=old.skipped_from, skipped_to=old.skipped_to, skips=old.skips
        )
        offsets, old.offsets = old.offsets, deque()
        for offset in offsets:
            (lane if whose in self._slots[offset].whose.widening else old).offsets.append(offset)
        lane.load = sum(self._slots[offset].weight for offset in lane.offsets)
        old.load -= lane.load
        return lane

    def checkpoint(self) -> tuple[Checkpoint, Tally]:
        """The tally is of the records that it newly passes. Its `snapshot` counts the finished ones beyond."""
        resume, cursors = self._count_finished()
        oldest, tally = min([resume, *(each.offset for each in cursors)]), Tally()
        if _fit(cursors):
            self._last_that_fit = Checkpoint(oldest, oldest, aside=cursors, ahead=resume if cursors else 0)
            tally, self._behind_cursors = self._behind_cursors, tally
        later = self._behind_cursors.total() + totals_in(self._uncounted)
        return replace(self._last_that_fit, through=oldest, snapshot=dict(later)), tally

    def _count_finished(self) -> tuple[int, list[Cursor]]:
        """Moves each cursor as far as it may go. Returns the main one and the others."""
        resume, cursors = self._advance(self.main, self.end), []
        for whose, lane in list(self.aside.items()):
            offset = self._advance(lane, resume)
            if offset == resume and self._may_end(whose, lane):
                del self.aside[whose]
                self.main.offsets = deque(heapq.merge(self.main.offsets, lane.offsets))
                self.main.load += lane.load
            else:
                cursors.append(Cursor(whose.tenant_id, whose.user_id, offset, whose.backfill))
        return resume, cursors

    def _may_end(self, whose: Whose, lane: Lane) -> bool:
        """Whether the main lane can take over what is left of it."""
        within_another = any(each != whose and each in self.aside for each in whose.widening)
        holds_back = (lane.wait or lane.backfill) and lane.offsets
        return lane.skipped_from is None and not holds_back and not within_another

    def _advance(self, lane: Lane, limit: int) -> int:
        limit = limit if lane.skipped_from is None else min(limit, lane.skipped_from)
        while lane.offsets and lane.offsets[0] < limit:
            if self._slots[lane.offsets[0]].weight:
                return lane.offsets[0]
            # A dropped record has no counts if it had expired when its lane went back for it.
            slot = self._slots.pop(lane.offsets.popleft())
            if counts := slot.counts or {}:
                self._behind_cursors[slot.whose.tenant_id].update(counts)
            self._uncounted.subtract(counts)
        return limit

    def _weigh(self, slot: _Slot, weight: int) -> None:
        change, slot.weight = weight - slot.weight, weight
        self.of(slot.whose).load += change
        self.loads[slot.whose.backfill] += change


def _fit(cursors: list[Cursor]) -> bool:
    few = len(cursors) * _SMALLEST_CURSOR_BYTES <= MAX_CURSOR_BYTES
    return few and len(msgspec.json.encode(cursors)) <= MAX_CURSOR_BYTES
