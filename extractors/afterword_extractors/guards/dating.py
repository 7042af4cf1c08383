"""When a claim's matter took place, and when it stops being true by itself.

A wrong expiry loses a memory, and a missed one only leaves it stale, so doubt means no expiry.
"""

import re
from datetime import UTC, date, datetime, time, timedelta

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.records import Claim
from afterword.text import terms
from afterword.times import DAY, MINUTE, to_datetime, to_us
from afterword_extractors.language.dates import (
    Period,
    mentions_time,
    parse_period,
    periods,
    without_dates,
    written_dates,
)
from afterword_extractors.language.detection import is_english
from afterword_extractors.language.patterns import either, fold
from afterword_extractors.language.tense import DATES, STATEMENTS, is_past, points_back

_LASTING = re.compile(
    r"\b"
    + either(
        """every each daily weekly monthly yearly annual(?:ly)? usually always never often birthday born
        anniversary \\w+days can still since
        starting as_of from_(?:today|tomorrow|next|now|the_\\w+_date) to_this_day"""
    )
    + r"\b"
)
_BOUNDED = re.compile(r"\b(?:until|till|for the next|for another|rest of the)\b")
_PASSING = re.compile(r"\b(?:staying|visiting|this week(?:end)?|today|tonight)\b")
_SETTLING = re.compile(r"\b(?:mov(?:e|es|ed|ing)|relocat|settl|bec[oa]m|switch|start|live)")
_STANDING_FACT = re.compile(
    r"(?:(?:my |our |the user's )?(?!it\b|that\b)(?:[\w-]+ ){1,4}(?:is|are|has)|i'?m|i am|i have) (?!\w+ing\b)"
)
_CAN_BE_TEMPORARY = ("home", "time_zone", "diet")
_STARTS = re.compile(r"\bfrom (?:[A-Z]\w+ )?\d{4}(?![^;.]*(?:/| to | until | through ))")
_CLOCK = re.compile(r"\d:\d\d|\d ?[ap]\.?m\b")
_APPOINTED = re.compile(
    r"\b(?:ha(?:ve|s)|got|is|are|'s|'m|am)\b(?! (?:breakfast|lunch|dinner|up|to))"
    r".* at (?:\d\d?(?::\d\d| ?[ap]\.?m)|noon)\b"
    r"|\b(?:ha(?:ve|s)|got) an? .* at (?:1[0-2]|[1-9])(?: o'clock\b|\.?$)"
)
_OF_THE_MOMENT = re.compile(
    r"\b(?:right now|at the moment|just now|as we speak)\b"
    # What is over within hours by its nature.
    r"|^(?:i'?m|i am|we're|we are|(?:the user )?is) (?:just |currently )?(?:watching (?:the|a|tv)"
    r"|(?:sitting|standing|lying|queu\w+|waiting) (?:in|at)|(?:driv|walk|head)ing (?:to|home|back)"
    r"|(?:cook|eat|hav|mak)ing (?:breakfast|lunch|dinner)|on (?:the|a|my) (?:train|bus|plane|flight|way))\b"
)
_AILMENT = re.compile(r"ache\b|\ba (?:cold|fever|cough)\b")
_A_MOMENT = timedelta(days=30)
"""Long, since "I'm learning Spanish at the moment" has the same form as "I'm on the train at the moment"."""
_SHIFTED = re.compile(r"\b(?:before|after|from|to|until|till|through|for|since)\b")
_FEAST = re.compile(r"\b(?:at|for|on|over|after|before|by|next|this|last) [A-Z]")
_PREPOSITION = re.compile(r",? ?\(?(?:\b(?:on|in|at|by|since|from|until|around) )?$", re.IGNORECASE)


def with_stated_dates(claim: Claim, sentence: str, nearby: str) -> Claim:
    """The claim with any date put right, or left out, that English words rule out. The fact itself stands.

    `sentence` is the one that it rests on, and `nearby` the turns around that.
    """
    today = to_datetime(claim.evidence.said_us, claim.evidence.zone_minutes).date()
    text, given = claim.text, parse_period(claim.happened_on)
    written = written_dates(text)
    for match, period in reversed(written):
        counted_from = _SHIFTED.search(text[: match.start()][-12:]) and period.first == today
        if not counted_from and _rules_out(sentence, nearby, period, today):
            named = periods(fold(sentence), today, past=points_back(fold(sentence)))
            before, after = text[: match.start()], text[match.end() :]
            if len(named) == len(written) == 1:
                return replace(claim, text=before + named[0].iso + after, happened_on=named[0].iso)
            if period.first <= today <= period.last:
                continue  # "As of" the chat's own day or month is never wrong.
            lead = _PREPOSITION.sub("", before, count=1)
            text = (lead + after.removeprefix(")" if "(" in before[len(lead) :] else "")).lstrip(",: ")
    stands = given and not _rules_out(sentence, nearby, given, today)
    return replace(claim, text=text, happened_on=given.iso if given and stands else None)


def _rules_out(sentence: str, nearby: str, period: Period, today: date) -> bool:
    """Whether English words speak of no time at all, or plainly name another. Any other reading stands."""
    around, folded = fold(f"{nearby} {sentence}"), fold(sentence)
    if not is_english(sentence) or period.iso in around:
        return False
    named = (
        each
        for said in (folded, around)
        for past in (True, False)
        for each in periods(said, today, past=past)
    )
    if any(map(period.overlaps, named)):
        return False
    if periods(folded, today, past=False):
        return not _SHIFTED.search(folded)
    return not (mentions_time(around) or _FEAST.search(f"{nearby} {sentence}") or period.first == today)


def dated(claim: Claim, policy: Policy, zone_minutes: int) -> Claim:
    """The claim with its date, where its words give one day, and the earliest expiry that applies."""
    today = to_datetime(claim.evidence.said_us, zone_minutes).date()
    clause, named = _dated_clause(claim, today)
    period = parse_period(claim.happened_on)
    if (
        period is None
        and not claim.recap
        and len(named) == 1
        and named[0].first == named[0].last
        and not _LASTING.search(clause)
    ):
        period = named[0]
    last = _last_day(clause, named, period, today) or _end_of_the_moment(claim, period, today)
    if claim.profiled == "outright":  # A date in its value says nothing of how long that holds.
        period = last = None
    if last and _is_temporary(claim, clause):
        claim = replace(claim, attribute=f"temporary_{claim.attribute}")
    ends = [claim.expires_us]
    if _STARTS.search(claim.text):
        last = None
    if not claim.retracts:
        if (
            last
            and not claim.recap
            and _can_lapse(claim, clause, policy)
            and not _holds_more_than_a_plan(claim, today)
        ):
            ends.append(to_us(datetime.combine(last, time(), UTC)) + DAY - zone_minutes * MINUTE)
        if lifetime_days := policy.lifetime_days.get(claim.kind):
            ends.append(claim.evidence.said_us + round(lifetime_days * DAY))
    expires_us = min((end for end in ends if end is not None), default=None)
    if expires_us is not None:
        expires_us = min(expires_us, to_us(datetime(9999, 1, 1, tzinfo=UTC)))
    return replace(claim, happened_on=period.iso if period else None, expires_us=expires_us)


def _dated_clause(claim: Claim, today: date) -> tuple[str, list[Period]]:
    """A date counts only in the clause that makes the claim: not in "I'm vegan, what's good tonight?"."""
    # A date that a model wrote is in `happened_on`, and may be no more than the day of the chat.
    main = DATES.split(fold(without_dates(claim.text) if claim.happened_on else claim.text))[0]
    if named := periods(main, today, past=points_back(main)):
        return main, named
    if not mentions_time(quote := fold(claim.evidence.quote)):
        return main, []
    wanted = set(terms(main))
    closest = max(DATES.split(quote), key=lambda clause: len(wanted.intersection(terms(clause))))
    said = set(terms(closest))
    # "Has a daughter" does not end with "my daughter's school play is on Friday".
    if claim.kind == "preference" or 2 * len(wanted & said) < len(said):
        return main, []
    return f"{main} {closest}", periods(closest, today, past=points_back(closest))


def _end_of_the_moment(claim: Claim, given: Period | None, today: date) -> date | None:
    """The last day of an appointment that has only its hour, or of a state that is said to be of the moment."""
    said = fold(f"{claim.text}. {claim.evidence.quote}")
    if claim.kind not in ("fact", "episode") or is_past(fold(claim.text)) or _LASTING.search(said):
        return None
    if given:
        return (
            today
            if given == Period(today, today) and claim.kind == "episode" and _CLOCK.search(said)
            else None
        )
    if _APPOINTED.search(fold(claim.text)):
        return today
    lasts = claim.importance >= 0.9 and not _AILMENT.search(said)
    return today + _A_MOMENT if _OF_THE_MOMENT.search(fold(claim.text)) and not lasts else None


def _is_temporary(claim: Claim, clause: str) -> bool:
    """A stay in Lisbon must not end the home that the user goes back to."""
    if claim.retracts or claim.attribute not in _CAN_BE_TEMPORARY:
        return False
    return bool(_BOUNDED.search(clause) or _PASSING.search(clause)) and not _SETTLING.search(clause)


def _can_lapse(claim: Claim, clause: str, policy: Policy) -> bool:
    if _BOUNDED.search(clause):
        return True
    lasting = _LASTING.search(f"{clause} {claim.attribute.replace('_', ' ')}")
    return not policy.has_one_value(claim.attribute) and not lasting


def _holds_more_than_a_plan(claim: Claim, today: date) -> bool:
    """Whether the text outlasts its date, as "Went skiing and will go back next year" does."""
    folded = fold(claim.text)
    first, *others = STATEMENTS.split(folded)
    if others and is_past(first) and not any(each.first > today for each in periods(first, today, past=True)):
        return any(map(mentions_time, others))
    return any(
        _STANDING_FACT.match(each.strip()) and not mentions_time(each) and mentions_time(folded)
        for each in ([first, *others] if others else [])
    )


def _last_day(clause: str, named: list[Period], given: Period | None, today: date) -> date | None:
    ahead = [] if is_past(clause) else [period.last for period in named if period.last >= today]
    # The present month may date what is over. A range of days that has begun is still to end.
    if given and (given.first > today or (given.last > today and len(given.iso) > len("2000-01/2000-01"))):
        ahead.append(given.last)
    return max(ahead, default=None)
