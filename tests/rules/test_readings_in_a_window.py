"""A window that holds one edit twice, as when the edit overtook its turn."""

import pytest

from afterword.records import Claim, Scope, Turn, Window
from afterword_core.turns import in_newest_readings

TURNS = [Turn(id, "t", "user", "I keep bees.", 0, 0) for id in ("a/e1", "a/e1/r7", "b")]
WINDOW = Window("w", Scope("acme", "u1"), "s1", "close", TURNS)


@pytest.mark.parametrize("cited", [(0,), (1,), (0, 1)])
def test_its_claim_is_of_the_newer_reading_whichever_line_a_model_cites(cited):
    claims = [Claim("Keeps bees", WINDOW.cite(line, "bees")) for line in (*cited, 2)]
    assert [each.evidence.event_id for each in in_newest_readings(claims, WINDOW)] == ["a/e1/r7", "b"]
