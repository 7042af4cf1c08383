"""What each claim of a session came to. The store has the last word, and is the only source of text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim, Scope
from afterword.trace import ArbiterAnswer, ClaimFate, TracedClaim, TracedMemory
from afterword_core.entries import Entry, Forget, Link, Mention, Rejection, Removal, Statement, mentions_in
from afterword_core.records import Extraction
from afterword_core.rules import off_record
from afterword_core.rules.echoes import Echoes
from afterword_core.rules.forget_requests import hold_id, is_outrun
from afterword_core.rules.keys import moved_id
from afterword_core.rules.marks import Removals
from afterword_core.rules.mentions import key, mentions_of, order
from afterword_core.rules.merging import said_under
from afterword_core.rules.timeline import Facts
from afterword_core.turns import TurnId
from afterword_extractors.guards.off_record import WITHHELD
from afterword_streams.log.protocol import Checkpoint
from afterword_streams.trace import wording
from afterword_streams.trace.gather import Placed, Trail
from afterword_streams.trace.index import Doubt


def cause_of_wait(checkpoint: Checkpoint, tenant_id: str) -> str:
    own = (cause for cause, tenants in checkpoint.waiting_tenants.items() if tenant_id in tenants)
    return next(own, checkpoint.waiting_on)


class Cited(NamedTuple):
    entry: Entry
    mention: Mention
    claim: Claim


def _removed(reason: str) -> TracedClaim:
    return TracedClaim("removed", wording.removed(reason), reason)


class Memories:
    """An account's entries, looked up by what a session contributed. Mentions go by their ids in the account."""

    def __init__(
        self, account: Scope, entries: Sequence[Entry], session_id: str, policy: Policy, now_us: int
    ) -> None:
        """`entries` include those of former ids that have yet to be moved."""
        self._account, self._policy, self._now_us = account, policy, now_us
        self._served = [each for each in entries if each.status != "removed"]
        self._mentions = sorted(mentions_in(entries), key=order)
        self._by_id: dict[str, Mention] = {}
        self.by_turn: dict[tuple[str, str], dict[str, Cited]] = defaultdict(dict)
        """By the user id that a turn was sent under and the turn's own id, and then by mention id."""
        by_id = {each.id: each for each in entries}
        for entry in entries:
            for mention in entry.mentions:
                id = mention.id if entry.scope == account else moved_id(mention.id, entry.scope, account)
                self._by_id[id] = mention
                if (claim := mention.claim) and claim.evidence.session_id == session_id and not claim.cites:
                    turn = (
                        claim.evidence.user_id or entry.scope.user_id,
                        TurnId.of(claim.evidence.event_id).root,
                    )
                    self.by_turn[turn][id] = Cited(
                        by_id.get(entry.moved_to or entry.id, entry), mention, claim
                    )

    def claims_of(
        self, turn: tuple[str, str], parts: set[str], found: Sequence[tuple[Trail, Placed[Extraction]]]
    ) -> list[TracedClaim]:
        """`parts` are the ids under which the turn was extracted, and `found` the extractions of its windows."""
        stored, traced = dict(self.by_turn.get(turn, {})), []
        unstored, proposed = [], set()
        for trail, placed in found:
            for mention, claim in self._proposed(placed.record, parts):
                proposed.add(mention.id)
                doubt = trail.doubts.get(moved_id(mention.id, self._account, trail.scope))
                if cited := stored.pop(mention.id, None):
                    traced.append(self._stored(cited, self._answer(claim, cited, doubt)))
                else:
                    unstored.append(self._unstored(trail, placed, mention, claim, doubt))
        if stored:  # An earlier extraction of the turn stands, and the store passed over these claims.
            unstored = [each for each in unstored if each.fate != "removed"]
        if not proposed:  # Its extraction has been scrubbed or has left the log.
            unstored = [_removed(self._why_removed(each)) for each in self._wordless(turn[0], parts)]
        refused = [
            TracedClaim("refused", wording.refused(reason, by_arbiter=False), reason)
            for _, placed in found
            for id, reason in placed.record.refusals
            if id in parts and reason != WITHHELD
        ]
        return [*traced, *(self._stored(each, None) for each in stored.values()), *unstored, *refused]

    def _proposed(self, found: Extraction, parts: set[str]) -> Iterator[tuple[Statement, Claim]]:
        claims = [each for each in found.claims if each.evidence.event_id in parts]
        if found.scope != self._account:
            claims = [said_under(each, found.scope.user_id) for each in claims]
        for mention in mentions_of(self._account, claims, self._policy):
            if mention.claim:
                yield mention, mention.claim

    def _answer(self, claim: Claim, cited: Cited, doubt: Doubt | None) -> ArbiterAnswer | None:
        """Only a yes lets the extractor's wording through, and a yes is not noted."""
        if not claim.exchange:
            return None
        if doubt and not doubt.refused:
            return doubt.answer
        return "unanswered" if not self._policy.model or cited.claim.text != claim.text else "yes"

    def _stored(self, cited: Cited, answer: ArbiterAnswer | None) -> TracedClaim:
        entry, mention, claim = cited
        opened = next(each for each in entry.mentions if each.claim) is mention
        ended = [self._view(each) for each in self._served if opened and each.superseded_by == entry.id]
        fate: ClaimFate = "superseding" if ended else "added" if opened else "merged"
        fate, held_for = ("held", entry.held_for) if entry.status == "pending" else (fate, None)
        return TracedClaim(
            fate,
            wording.stored(fate, held_for, answer, self._view(entry).status),
            reason=held_for,
            text=claim.text,
            quote=claim.evidence.quote,
            doubted=answer is not None,
            arbiter=answer,
            memory=self._view(entry),
            superseded=ended,
        )

    def _unstored(
        self, trail: Trail, placed: Placed[Extraction], mention: Statement, claim: Claim, doubt: Doubt | None
    ) -> TracedClaim:
        doubted, checkpoint, offset = bool(claim.exchange), trail.checkpoints["consolidate"], placed.offset
        if known := self._by_id.get(mention.id):
            if off_record.is_request(mention):
                return TracedClaim("forget_request", wording.OFF_RECORD_REQUEST, "off_record")
            if claim.forgets and hold_id(self._account, mention.id) in self._by_id:
                return TracedClaim("forget_request", wording.FORGET_OPEN, "open", doubted=doubted)
            if claim.forgets:
                return TracedClaim("forget_request", wording.FORGET_REQUEST)
            said = replace(known, claim=claim) if isinstance(known, Statement) else mention
            return _removed(self._why_removed(said))
        if letter := trail.letters.get(("consolidate", offset)):
            why = wording.dead_lettered(letter.stage, letter.reason, letter.id)
            return TracedClaim("dead_lettered", why, letter.reason, doubted=doubted, dead_letter_id=letter.id)
        if not checkpoint.has_counted(trail.scope, offset, placed.record.backfill):
            why = wording.waiting("consolidate", cause_of_wait(checkpoint, trail.scope.tenant_id))
            return TracedClaim("waiting", why, "consolidate", doubted=doubted)
        if doubt and doubt.refused:
            why = wording.refused(doubt.refused, by_arbiter=doubt.answer != "unanswered")
            return TracedClaim("refused", why, doubt.refused, doubted=doubted, arbiter=doubt.answer)
        retold = claim.recap and any(each.forgets for each in placed.record.claims)
        return _removed(
            "forgotten" if retold or is_outrun(self._account, mention, self._mentions) else "taken_back"
        )

    def _wordless(self, user_id: str, parts: set[str]) -> list[Statement]:
        """What is left in the store of the removed claims of a turn."""
        place = replace(self._account, user_id=user_id)
        turns = {key(place, "turn", str(TurnId.of(each).in_any_reading)) for each in parts}
        return [m for m in self._mentions if isinstance(m, Statement) and not m.claim and m.turn in turns]

    def _why_removed(self, statement: Statement) -> str:
        """By the first mark that takes its text. One whose words only gave a forgotten fact away has none."""
        mark = min(self._removals.of(statement), key=order, default=None)
        if mark and mark.since_us is not None:
            return "expired"
        if isinstance(mark, Rejection):
            return "rejected"
        requests = (m.id for m in self._mentions if isinstance(m, Forget) and m.turn == statement.session)
        if mark and any(mark.id == off_record.removal_id(self._account, each) for each in requests):
            return "off_record"
        return "forgotten"

    @cached_property
    def _removals(self) -> Removals:
        marks = [each for each in self._mentions if isinstance(each, Removal)]
        facts = Facts([each for each in self._mentions if isinstance(each, Statement | Forget | Link)])
        return Removals(marks, facts, Echoes(self._account, marks), (), ())

    def _view(self, entry: Entry) -> TracedMemory:
        return TracedMemory(entry.id, entry.text, entry.status_at(self._now_us))
