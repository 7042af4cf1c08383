"""Entries written by hand."""

from itertools import count
from uuid import UUID

from afterword.records import Claim, Evidence, Scope
from afterword.times import DAY
from afterword_core.entries import Assertion, Entry
from afterword_core.rules.mentions import link
from afterword_core.views.pages import Views

SCOPE = Scope("acme", "u1")
NOW = 1000 * DAY
_numbers = count(1)


def entry(text, attribute="", value="", *, quote=None, day=0, status="current", happened_on=None, **fields):
    id, at = str(UUID(int=next(_numbers))), day * DAY
    claim = Claim(text, Evidence(id, quote or text, at, at), happened_on=happened_on)
    mention = Assertion(id, at, at, (id,), claim)
    links = [link(mention, "conflicts", other) for other in fields.pop("doubts", ())]
    fields |= {"text": text, "attribute": attribute, "value": value, "valid_from_us": at}
    return Entry(id, SCOPE, status, mentions=(mention, *links), **fields)


def views(*given):
    return Views(SCOPE, [entry(each) if isinstance(each, str) else each for each in given], NOW)


def page(made, title):
    [found] = [each for each in made.pages() if each.title == title]
    return found
