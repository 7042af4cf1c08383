import pytest

from afterword.ports import Neighbour
from afterword.rules.disputes import candidates
from tests.rules.history import History, said


def asked(old, new, cosine, **fields):
    [stored], [draft] = (History(said(1, text, **fields)).entries for text in (old, new))
    return candidates(draft, [Neighbour(stored, cosine)]) == [stored]


@pytest.mark.parametrize(
    ("old", "new", "subject", "enough", "too_little"),
    [
        ("Has two cats", "Has three cats", "user", 0.56, 0.54),
        ("Has two cats", "Has three cats", "Ana", 0.56, 0.54),
        ("Ana has two cats", "Ana has three cats", "Ana", 0.69, 0.68),
        ("Commutes by bike", "Cycles to work", "user", 0.71, 0.69),
        ("Ana commutes by bike", "Ana cycles to work", "Ana", 0.8, 0.78),
    ],
)
def test_shared_words_lower_the_bar_and_a_shared_name_raises_it(old, new, subject, enough, too_little):
    assert asked(old, new, enough, subject=subject)
    assert not asked(old, new, too_little, subject=subject)


def test_a_shared_attribute_is_asked_about_whatever_the_name():
    assert asked("Ana drives a Civic", "Ana bought a Subaru", 0.46, subject="Ana", attribute="car")
