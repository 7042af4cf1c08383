"""Approvals, rejections and forgets, looked up by the statements that they concern, and as an export carries them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from afterword.times import DAY
from afterword_core.entries import (
    Approval,
    Correction,
    Forget,
    Hold,
    Mark,
    Mention,
    Removal,
    Statement,
    statements_in,
)
from afterword_core.rules.echoes import Echoes
from afterword_core.rules.mentions import is_recap, reaches
from afterword_core.rules.timeline import Facts


class Reviews:
    """Which held mentions are approved. `marks` are in order of event time."""

    def __init__(self, marks: Iterable[Mark]) -> None:
        self._by_wording: dict[str, list[Mark]] = defaultdict(list)
        self._holds: list[Hold] = []
        for mark in marks:
            if isinstance(mark, Hold):
                self._holds.append(mark)
                continue
            for key in (mark.wording,) if isinstance(mark, Approval) else mark.facts:
                self._by_wording[key].append(mark)

    def reason_to_hide(self, first: Statement, facts: Facts) -> str:
        """That of a `Hold` which came after the memory that this statement opens, with no approval since."""
        if not self._holds:
            return ""
        approvals = (each for each in self._by_wording.get(first.wording, ()) if isinstance(each, Approval))
        since_us = max([first.said_us, *(each.said_us + 1 for each in approvals)])
        holds = (each for each in self._holds if facts.of(first) in facts.all_named(each.facts))
        return next((each.reason for each in holds if each.said_us >= since_us), "")

    def approves(self, first: Statement, since_us: int) -> bool:
        approvals = (each for each in self._by_wording.get(first.wording, ()) if isinstance(each, Approval))
        return any(each.said_us >= since_us for each in approvals)

    def hold(self, mention: Statement) -> bool:
        """Whether it still waits: neither the decision on its wording just before it nor the next is an approval."""
        if not mention.held:
            return False
        marks = self._by_wording.get(mention.wording, [])
        earlier = sum(mark.said_us < mention.said_us for mark in marks)
        return not any(isinstance(mark, Approval) for mark in marks[max(earlier - 1, 0) : earlier + 1])


class Removals:
    """Which mentions a forget or a rejection takes the text from."""

    def __init__(
        self,
        marks: Iterable[Removal],
        facts: Facts,
        echoes: Echoes,
        untraceable: Sequence[Statement],
        guesses: Collection[str],
    ) -> None:
        """The statements with the ids in `guesses` do not go for their words alone."""
        self._guesses = guesses
        self._facts, self._echoes, self._untraceable = facts, echoes, untraceable
        self._forgets: dict[str, list[Removal]] = defaultdict(list)
        self._rejections: dict[str, list[Removal]] = defaultdict(list)
        self._covering: dict[str, list[Removal]] = defaultdict(list)
        self._loose: dict[str, list[Removal]] = defaultdict(list)
        for mark in marks:
            if isinstance(mark, Forget):
                for key in mark.kins:
                    self._loose[key].append(mark)
                for fact in facts.all_named(mark.facts):
                    self._forgets[fact].append(mark)
            else:
                for wording in mark.facts:
                    self._rejections[wording].append(mark)
            for key in mark.covers:
                self._covering[key].append(mark)

    def remove(self, mention: Statement) -> bool:
        told = (each for each in self._untraceable if each.session == mention.session and is_recap(mention))
        return bool(self.of(mention)) or any(
            0 <= mention.said_us - each.said_us < DAY and self.on_request(each) for each in told
        )

    def on_request(self, mention: Statement) -> bool:
        """Whether someone asked for its removal, which nobody does for a memory that expired."""
        return any(mark.since_us is None for mark in self.of(mention))

    def of(self, mention: Statement) -> list[Removal]:
        marks = [mark for fact in self._facts.all_named(mention.facts) for mark in self._forgets[fact]]
        marks += (
            mark
            for key in (mention.kin, mention.slot)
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
        marks = [mark for mark in marks if _spans(mark, mention.said_us)]
        return marks if marks or mention.id in self._guesses else [*self._echoes.in_text(mention)]


def _spans(mark: Removal, at_us: int) -> bool:
    return at_us <= mark.said_us and (mark.since_us is None or mark.since_us <= at_us)


def forgets(mentions: Sequence[Mention]) -> list[Mention]:
    """Of one scope: what its user forgot, rejected or asked to forget, and then the statements that lost their text.

    Those keep a turn out that is sent again with a later time. Clearing away an expired memory takes nothing back.
    """
    marks = [
        each
        for each in mentions
        if isinstance(each, Hold) or (isinstance(each, Removal) and each.since_us is None)
    ]
    return [*marks, *(each for each in statements_in(mentions) if not each.claim)] if marks else []


def corrections(mentions: Sequence[Mention]) -> list[Mention]:
    """Without its new text, a correction still ends the wrong one."""
    return [replace(each, claim=None) for each in mentions if isinstance(each, Correction) and each.claim]


def only_takes_back(mention: Mention) -> bool:
    """For one that comes from a file. Any other could store or approve text past the guards."""
    return isinstance(mention, Removal | Hold | Statement) and mention.claim is None
