from random import Random

import pytest

from afterword.records import Scope
from afterword_core.records import Merge
from afterword_streams.ledger.merges import Merges


@pytest.mark.parametrize("seed", range(10))
def test_shortcuts_and_caches_agree_with_walking_the_merges_after_every_step(seed):
    random, merges, flagged = Random(seed), Merges(), set()
    users = [Scope("acme", f"u{n}", "agent") for n in range(20)]
    for step in range(30):
        former, account = random.sample(users, 2)
        merges.note(Merge("acme", account.user_id, former.user_id, step))
        if step % 10 == 0:
            flagged.add(user := random.choice(users))
            merges.flag("acme", user.user_id)
        for user in random.sample(users, 5):
            account = merges.onward(user)[-1]
            family = {each for each in users if merges.onward(each)[-1] == account}
            assert merges.account(user) == merges.family(user)[0] == account
            assert set(merges.family(user)) == family
            assert merges.is_flagged(user) == bool(family & flagged)


def test_a_flag_with_no_user_is_on_all_of_one_tenant():
    merges = Merges()
    merges.flag("acme", None)
    assert merges.is_flagged(Scope("acme", "u1"))
    assert not merges.is_flagged(Scope("other", "u1"))
