"""Approvals, rejections and forgets, looked up by the mentions that they concern."""

from collections import defaultdict
from collections.abc import Iterable

from afterword_core.entries import Mention
from afterword_core.rules.keys import VERSION, kin
from afterword_core.rules.mentions import reaches
from afterword_core.rules.timeline import Facts


class Reviews:
    """Which held mentions are approved. `marks` are in order of event time."""

    def __init__(self, marks: Iterable[Mention]) -> None:
        self._by_wording: dict[str, list[Mention]] = defaultdict(list)
        for mark in marks:
            for key in mark.facts:
                self._by_wording[key].append(mark)

    def hold(self, mention: Mention) -> bool:
        """Whether it still waits: neither the decision on its wording just before it nor the next is an approval."""
        if not mention.held:
            return False
        marks = self._by_wording.get(mention.wording, [])
        earlier = sum(mark.said_us < mention.said_us for mark in marks)
        return not any(mark.act == "approve" for mark in marks[max(earlier - 1, 0) : earlier + 1])


class Removals:
    """Which mentions a forget or a rejection takes the text from."""

    def __init__(self, marks: Iterable[Mention], facts: Facts) -> None:
        self._facts = facts
        self._forgets: dict[str, list[Mention]] = defaultdict(list)
        self._rejections: dict[str, list[Mention]] = defaultdict(list)
        self._covering: dict[str, list[Mention]] = defaultdict(list)
        self._loose: dict[str, list[Mention]] = defaultdict(list)
        for mark in marks:
            if mark.act == "forget":
                for key in (mark.kin, mark.slot) if mark.keys_version >= VERSION else mark.facts:
                    self._loose[key] += [mark] if key else []
            for fact in facts.all_named(mark.facts) if mark.act == "forget" else ():
                self._forgets[fact].append(mark)
            for wording in mark.facts if mark.act == "reject" else ():
                self._rejections[wording].append(mark)
            for key in mark.covers:
                self._covering[key].append(mark)

    def remove(self, mention: Mention) -> bool:
        return bool(self._of(mention))

    def on_request(self, mention: Mention) -> bool:
        """Whether someone asked for its removal, which nobody does for a memory that expired."""
        return any(mark.since_us is None for mark in self._of(mention))

    def _of(self, mention: Mention) -> list[Mention]:
        marks = [mark for fact in self._facts.all_named(mention.facts) for mark in self._forgets[fact]]
        marks += (
            mark
            for key in (kin(mention), mention.slot)
            for mark in self._loose[key]
            if mention.id not in mark.spares
        )
        marks += self._rejections[mention.wording] if mention.held else ()
        marks += (
            mark
            for key in (mention.turn, mention.quote)
            for mark in self._covering[key]
            if reaches(mark, mention)
        )
        return [mark for mark in marks if _spans(mark, mention.said_us)]


def _spans(mark: Mention, at_us: int) -> bool:
    return at_us <= mark.said_us and (mark.since_us is None or mark.since_us <= at_us)
