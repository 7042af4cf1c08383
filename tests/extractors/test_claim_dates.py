import pytest

from afterword.policy import Policy
from afterword.records import Claim, Evidence
from afterword.times import to_datetime
from afterword_extractors.guards.vetting import vet
from afterword_extractors.language.dates import parse_period
from tests.support.guarding import MONDAY, checked, unanswered


def ends(claim):
    return claim.expires_us and str(to_datetime(claim.expires_us).date())


@pytest.mark.parametrize("text", ["2026-03-05", "2026-03", "2026-06/2026-08", "2026-03-05/2026-03-09"])
def test_a_date_is_a_day_a_month_or_a_range(text):
    assert parse_period(text).iso == text


@pytest.mark.parametrize("text", [None, "", "soon", "2026-13", "2026-02-30", "2026-05/2026-04", "0000"])
def test_anything_else_is_no_date(text):
    assert parse_period(text) is None


@pytest.mark.parametrize(
    ("said", "day", "kept"),
    [
        ("I once visited Tartu.", "2024-01-15", None),
        ("I visited Tartu yesterday.", "2026-03-01", "2026-03-01"),
        ("I visited Tartu yesterday.", "2024-01-15", "2026-03-01"),
        ("I visited Tartu yesterday.", "soon", "2026-03-01"),
        ("I visited Tartu on 4 July 2021.", "2021-07-04", "2021-07-04"),
        (
            "I visited Tartu the week before 26 December 2023.",
            "2023-12-18/2023-12-24",
            "2023-12-18/2023-12-24",
        ),
    ],
)
def test_a_models_date_stands_unless_the_words_rule_it_out(said, day, kept):
    assert checked(said, "Visited Tartu", happened_on=day).happened_on == kept


@pytest.mark.parametrize(
    ("said", "written", "kept"),
    [
        ("I visited Tartu yesterday.", "Visited Tartu on 2025-03-01", "Visited Tartu on 2026-03-01"),
        ("I once visited Tartu.", "Visited Tartu on 2024-01-15 alone", "Visited Tartu alone"),
        ("I once visited Tartu.", "Visited Tartu (January 15, 2024)", "Visited Tartu"),
        ("Ich war letzten Mai in Tartu.", "War 2025-05 in Tartu", "War 2025-05 in Tartu"),
    ],
)
def test_a_right_fact_with_a_wrong_date_is_kept_without_that_date(said, written, kept):
    claim = checked(said, written, quote="")
    assert (claim.text, claim.exchange) == (kept, "")


@pytest.mark.parametrize(
    ("said", "text", "day", "end"),
    [
        ("I'm off to Peru next summer", "Goes to Peru in summer 2027", "2027-06/2027-08", "2027-09-01"),
        ("me mudo el mes que viene", "Se muda en abril de 2026", "2026-04", "2026-05-01"),
        ("来年の3月に受験する", "ユーザーは2027年3月に受験する", "2027-03-31", "2027-04-01"),
        ("Ensi tiistaina lennän Osloon", "Lentää Osloon", "2026-03-10", "2026-03-11"),
        ("Bin diese Woche in Rom", "Ist in Rom", "2026-03-02/2026-03-08", "2026-03-09"),
        (
            "Habe in zwei Stunden einen Termin",
            "Hat am 2026-03-02 11:00 einen Termin",
            "2026-03-02",
            "2026-03-03",
        ),
        ("I see the dentist in two hours", "Sees the dentist on 2026-03-02", "2026-03-02", "2026-03-03"),
        ("My exam is in eight days", "Has an exam in eight days", None, "2026-03-11"),
        ("My exam is in twenty-one days", "Has an exam in twenty-one days", None, "2026-03-24"),
        ("Este mes corrí un maratón", "Corrió un maratón", "2026-03", None),
    ],
)
def test_a_plan_in_any_language_expires_even_with_no_arbiter(said, text, day, end):
    claim = checked(said, text, kind="episode", happened_on=day)
    (stored,) = unanswered(said, text, kind="episode", happened_on=day)
    assert (claim.text, ends(claim), ends(stored)) == (text, end, end)


@pytest.mark.parametrize(
    ("text", "quote", "day"),
    [
        ("Went skiing in Banff and can't wait to go back next year", None, None),
        ("Went skiing in Banff and can't wait to go back next year", None, "2027"),
        ("I ran a marathon, hoping to do another next month", None, None),
        ("im hosting dinner in 11 days, my mother in law is celiac", None, None),
        ("my mother in law is celiac", "im hosting dinner in 11 days, my mother in law is celiac", None),
        ("My aunt is celiac and she visits next week", None, None),
    ],
)
def test_a_lasting_fact_does_not_expire_with_a_plan_beside_it(text, quote, day):
    claim = Claim(text, Evidence("e", quote or text, MONDAY, MONDAY), happened_on=day)
    assert vet(claim, Policy()).expires_us is None


def test_the_users_sentence_takes_no_expiry_from_another_fact_in_it():
    (stored,) = unanswered("somewhere warm in april for me and the wife", "Has a wife, Sue")
    assert stored.expires_us is None
