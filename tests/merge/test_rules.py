"""A merge gives the memories that there would be had everything been said under the account."""

import random

import pytest
from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim, Evidence, Scope
from afterword_core.records import Command, Merge
from afterword_core.rules import changes, decisions, merging
from afterword_core.rules.keys import MERGED, moved_id
from afterword_core.rules.mentions import mentions_of
from afterword_streams.consolidate.handover import MENTIONS_PER_RECORD, _in_portions
from afterword_streams.ledger.merges import Merges

FIRST, SECOND, ACCOUNT = (Scope("acme", each, "support") for each in ("a", "b", "c"))
FACTS = [("home", each) for each in ("Paris", "Rome", "Oslo")] + [("pet", "cat"), ("pet", "dog")]


class Memories:
    def __init__(self, scope):
        self.scope, self.by_id = scope, {}

    @property
    def entries(self):
        return list(self.by_id.values())

    @property
    def mentions(self):
        return [each for entry in self.entries for each in entry.mentions]

    def write(self, entries):
        self.by_id |= {each.id: each for each in entries}

    def say(self, claim):
        new = mentions_of(self.scope, [claim], Policy())
        waiting = [each for each in self.entries if MERGED in each.keys]
        self.write(merging.rekey(self.scope, self.entries, merging.keys_met(self.scope, waiting, new)))
        self.write(changes.add(self.scope, self.entries, new).writes)

    def forget(self, claim, at):
        [target] = [
            e for e in self.entries if claim.evidence.event_id in {c.evidence.event_id for c in e.claims}
        ]
        command = Command(f"forget {at}", self.scope, "forget", at, at)
        self.write(changes.add(self.scope, self.entries, [decisions.forget(command, target, [])]).writes)

    def take(self, other):
        moved = [merging.moved(each, other.scope, self.scope) for each in other.mentions]
        self.write(merging.absorb(self.scope, self.entries, moved))

    @property
    def shown(self):
        return sorted(
            (each.valid_from_us, each.text, each.status, each.valid_to_us, len(each.claims))
            for each in self.entries
            if each.status != "removed"
        )


def claim_at(at, attribute, value):
    evidence = Evidence(f"turn {at}", f"My {attribute} is now {value}", at, at, "s", str(at))
    return Claim(f"Their {attribute} is {value}", evidence, attribute=attribute, value=value)


@pytest.mark.parametrize("seed", range(40))
def test_merged_memories_are_those_of_one_user_whatever_arrives_late(seed):
    chance = random.Random(seed)
    one, ids = Memories(ACCOUNT), [Memories(each) for each in (FIRST, SECOND, ACCOUNT)]
    first, second, account = ids
    late = []
    for at in range(10, 130, 10):
        claim, under = claim_at(at, *chance.choice(FACTS)), chance.choice(ids)
        one.say(claim)
        if chance.random() < 0.3:
            late.append(claim)
            continue
        under.say(claim)
        if chance.random() < 0.25:
            one.forget(claim, at + 1)
            under.forget(claim, at + 1)
    second.take(first)
    for _ in range(2):
        account.take(second)
    for claim in chance.sample(late, len(late)):
        account.say(claim)
    assert account.shown == one.shown


def test_a_late_claim_gets_the_id_that_it_would_have_had_by_moving():
    claim = claim_at(1, "home", "Paris")
    [own] = mentions_of(FIRST, [claim], Policy())
    [late] = mentions_of(ACCOUNT, [merging.said_under(claim, FIRST.user_id)], Policy())
    moved = merging.moved(merging.moved(own, FIRST, SECOND), SECOND, ACCOUNT)
    assert (late.id, late.turn) == (moved.id, moved.turn) == (moved_id(own.id, FIRST, ACCOUNT), own.turn)


def test_the_claims_of_a_turn_travel_in_one_record():
    [mention] = mentions_of(FIRST, [claim_at(1, "home", "Paris")], Policy())
    mentions = [replace(mention, id=str(n), turn=f"{n // 3:04}") for n in range(2 * MENTIONS_PER_RECORD)]
    one, other = _in_portions(mentions)
    assert one + other == mentions and one[-1].turn != other[0].turn


@pytest.mark.parametrize(
    ("former", "account", "refusal", "ends_in"),
    [
        ("a", "b", None, "c"),
        ("a", "c", None, "c"),
        ("x", "a", None, "c"),
        ("c", "d", None, "d"),
        ("a", "d", "already_merged", "c"),
        ("c", "a", "merge_cycle", "c"),
    ],
)
def test_the_first_merge_of_an_id_stands(former, account, refusal, ends_in):
    merges, asked = Merges(), Merge("acme", account, former, 0)
    for each in (Merge("acme", "b", "a", 0), Merge("acme", "c", "b", 0), asked):
        merges.note(each)
    assert getattr(merges.refusal(asked), "reason", None) == refusal
    assert merges.account(Scope("acme", former)).user_id == ends_in
    assert not merges.is_merged(Scope("globex", "a"))
