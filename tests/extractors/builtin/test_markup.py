"""Pasted markup and odd spaces change no memory."""

import pytest

from afterword_extractors.guards.words import holds_quote
from afterword_extractors.language.markup import without_markup
from tests.extractors.builtin.reading import extract, texts

WORK, NAME = "I work at Norvik.", "My name is Ines."


@pytest.mark.parametrize(
    ("pasted", "typed"),
    [
        ("<b>I work at Norvik.</b>&nbsp", WORK),
        ('<p class="x">I work at <a href="/n">Norvik</a>.</p><p>My name is In&#101;s.</p>', f"{WORK} {NAME}"),
        ("My name is Ines.**", NAME),
        ("**My name is** _Ines_.", NAME),
        ("I&nbsp;work at Norvik &amp; Sons.", "I work at Norvik & Sons."),
        ("I\u00a0work\u2003at\u202fNorvik.", WORK),
        ("My  name\tis \u200bInes.", NAME),
    ],
)
async def test_pasted_text_gives_the_claims_of_typed_text(pasted, typed):
    found, expected = [[(c.text, c.value) for c in (await extract(each)).claims] for each in (pasted, typed)]
    assert found == expected != []


async def test_what_a_page_quotes_is_not_the_users():
    assert await texts("<blockquote>I work at Norvik.</blockquote>") == []


@pytest.mark.parametrize(
    "text",
    ["2**3 and a*b*c", "my_user_name", "List<int> x", "a < b and b > c", "AT&T, R&D", "src/**/*.py", "C**2"],
)
def test_signs_that_are_no_markup_stay(text):
    assert without_markup(text) == text


def test_a_quote_is_found_whether_or_not_it_keeps_the_markup():
    said = "Well, I&nbsp;work at <b>Caf&eacute; Norvik</b> now."
    for quote in ("I work at Café Norvik", "i work at <b>Café Norvik"):
        assert holds_quote(said, quote)
    assert not holds_quote(said, "I work at Café Talo")
