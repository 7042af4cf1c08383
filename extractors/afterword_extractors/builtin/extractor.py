"""Picks the durable statements out of a window."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise

from msgspec.structs import replace

from afterword.policy import Policy
from afterword.ports import Consent, Embedder, Findings
from afterword.records import USER, Claim, Evidence, Turn, Window
from afterword.text import digest, terms
from afterword_extractors.builtin import safety
from afterword_extractors.builtin.classifier import is_candidate, shipped_classifiers, shipped_weights
from afterword_extractors.builtin.corrections import SpeakerClaims
from afterword_extractors.builtin.dialogue import (
    answered,
    breaks_off,
    denied,
    joined_bursts,
    tells_of_self,
    with_senders,
)
from afterword_extractors.builtin.endings import read_ending
from afterword_extractors.builtin.fields import with_fields
from afterword_extractors.builtin.forgetting import forgetting
from afterword_extractors.builtin.instructions import is_instruction
from afterword_extractors.builtin.on_record import OnRecord, on_record
from afterword_extractors.builtin.phrasing import pattern, plain
from afterword_extractors.builtin.sentences import MAX_CHARS, Sentence, own_sentences
from afterword_extractors.builtin.statements import CORE_ATTRIBUTES, MINOR_ENDING, read_statement
from afterword_extractors.builtin.tastes import is_plain_taste, takes_up
from afterword_extractors.language.detection import is_foreign, may_be_foreign
from afterword_extractors.language.markup import without_markup

MODEL = "builtin"
_MAX_FOLLOWING_SENTENCES = 3

_NOT_THE_SPEAKER = pattern(r"(?:the )?user\b|(?:lives|works|likes|loves|hates|prefers|is|has) ")
_ASKS_TO_KEEP = pattern(r"\b(?:remember|keep in mind) that\b")
_EXPLAINS = pattern(r"that(?:['’]s| is| was) ")
_REFERS_BACK = pattern(r"(?:it|they|he|she|his|her|their|that|this one)\b")
_DESCRIBES = pattern(r"(?:it|they|he|she|his|her|their|th(?:e|is|ese|ose|ere))\b(?!.*\byour?\b)")


@dataclass
class _Utterance:
    """One sentence of a user's turn."""

    turn: Turn
    evidence: Evidence
    sentence: Sentence
    claims: list[Claim]
    """What it says, if it is kept."""
    kept: bool
    """Set at once where rules are sure, and otherwise by the classifier."""


class BuiltinExtractor:
    """English only. `embedder` must be all-MiniLM-L6-v2, which the weights were trained on."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._classifiers = shipped_classifiers()
        self.prompt_version = digest(shipped_weights().decode(), size=4)

    async def extract(self, window: Window, policy: Policy, consent: Consent) -> Findings:
        await consent()
        utterances = await self._read(window, policy, drops_passing=True)
        for _, of_turn in groupby(utterances, key=lambda each: each.evidence.position):
            _widen_quotes(list(of_turn))
        said = [turn.content for turn in window.turns if turn.role == "user"]
        skipped = "not_english" if said and all(map(is_foreign, said)) else None
        claims = [
            _within_its_turn(each, window)
            for each in _final_claims(utterances, policy)
            # A speaker who is named only in the text may be quoted, and so gives no orders.
            if each.kind != "instruction" or each.subject in (USER, window.turns[each.evidence.position].name)
        ]
        return Findings(claims, model=MODEL, prompt_version=self.prompt_version, skipped=skipped)

    async def worth_reading(self, window: Window, policy: Policy) -> bool:
        """Whether a model might find something here. Text that this extractor cannot read passes."""
        if any(may_be_foreign(turn.content) for turn in window.turns if turn.role == "user"):
            return True
        for asked, reply in pairwise(window.turns):
            if (asked.role, reply.role) == ("assistant", "user") and tells_of_self(
                asked.content, reply.content
            ):
                return True
        # A model may find a lasting fact inside a request.
        utterances = await self._read(window, policy, drops_passing=False)
        return any(each.kept or is_foreign(each.sentence.text) for each in utterances)

    async def _read(self, window: Window, policy: Policy, *, drops_passing: bool) -> list[_Utterance]:
        turns = [replace(each, content=without_markup(each.content)) for each in with_senders(window.turns)]
        window = replace(window, turns=joined_bursts(turns))
        utterances: list[_Utterance] = []
        for said in on_record(window):
            of_turn = [*_requests(window, said), *_utterances(window, said)]
            utterances += sorted(of_turn, key=lambda each: each.sentence.start)
            await asyncio.sleep(0)
        for each in utterances:
            each.claims = with_fields(each.claims, policy)
            each.kept |= any(claim.attribute in policy.profile for claim in each.claims)
        unsure = [each for each in utterances if each.claims and not each.kept]
        texts = list(dict.fromkeys(text for each in unsure for text in _texts(each)))
        vectors = dict(zip(texts, await self._embedder.embed(texts), strict=True)) if texts else {}
        with_assistant = any(turn.role == "assistant" for turn in window.turns)
        for each in unsure:
            self._classify(each, vectors, drops_passing and (with_assistant or each.turn.name is None))
        return utterances

    def _classify(self, utterance: _Utterance, vectors: dict[str, list[float]], to_assistant: bool) -> None:
        """Between friends a mood or a half-made plan is news. To an assistant it only leads up to a request."""
        models, text = self._classifiers, _texts(utterance)[0]
        if not models.personal.holds(text, vectors[text]) and not _is_vital(utterance.claims):
            return
        claims = [
            replace(claim, importance=safety.IMPORTANCE)
            if not claim.retracts and models.safety.holds(claim.text, vectors[claim.text])
            else claim
            for claim in utterance.claims
        ]
        lasting = [
            claim
            for claim in claims
            if not to_assistant
            or claim.retracts
            or _is_vital([claim])
            or not models.passing.holds(claim.text, vectors[claim.text])
        ]
        utterance.claims, utterance.kept = lasting, bool(lasting)


def _texts(utterance: _Utterance) -> list[str]:
    return [utterance.sentence.text or utterance.claims[0].text, *(claim.text for claim in utterance.claims)]


def _is_vital(claims: list[Claim]) -> bool:
    return any(claim.importance == safety.IMPORTANCE for claim in claims)


def _requests(window: Window, said: OnRecord) -> Iterator[_Utterance]:
    turn = window.turns[said.position]
    for (start, end), what in said.forgets:
        evidence = window.cite(said.position, turn.content[start:end])
        claims = forgetting(what, evidence, turn.name or USER)
        yield _Utterance(turn, evidence, Sentence("", start), claims, kept=True)


def _utterances(window: Window, said: OnRecord) -> Iterator[_Utterance]:
    turn = window.turns[said.position]
    subject, cite = turn.name or USER, partial(window.cite, said.position)
    sentences = list(own_sentences(said.content))
    reply = said.content.strip()[:MAX_CHARS].partition("\n")[0]
    if said.asked and (claims := _replied(said.asked, cite(reply), subject)):
        yield _Utterance(turn, cite(reply), Sentence("", 0), claims, kept=_is_sure_answer(claims))
        sentences = [each for each in sentences if not _EXPLAINS.match(each.text)]
    for sentence in sentences:
        text = sentence.text
        claims = read_statement(text, cite(text), subject) if _is_readable(text) else []
        claims = [claim for claim in claims if claim.retracts or not takes_up(claim.text, said.asked)]
        evident = is_plain_taste(text) or _ASKS_TO_KEEP.search(sentence.lead_in)
        sure = _settled_by_rules(claims) or bool(claims and evident)
        yield _Utterance(turn, cite(text), sentence, claims, sure)


def _is_readable(text: str) -> bool:
    personal = is_candidate(text) or is_instruction(text) or read_ending(plain(text))
    return bool(personal) and not (_NOT_THE_SPEAKER.match(text) or breaks_off(text))


def _settled_by_rules(claims: list[Claim]) -> bool:
    return any(each.kind == "instruction" or each.attribute in CORE_ATTRIBUTES for each in claims)


def _replied(prompt: str, evidence: Evidence, subject: str) -> list[Claim]:
    if denial := denied(prompt, evidence.quote):
        text, reading = denial
        claim = Claim(text, evidence, reading.kind, subject, reading.attribute, reading.value, retracts=True)
        return [replace(claim, importance=MINOR_ENDING)]
    statement = answered(prompt, evidence.quote)
    claims = read_statement(statement, evidence, subject) if statement else []
    return [
        claim
        for claim in claims
        if claim.attribute in CORE_ATTRIBUTES or claim.text.startswith("My ") or _is_vital([claim])
    ]


def _is_sure_answer(claims: list[Claim]) -> bool:
    """The words are mostly the assistant's, so the classifier judges all but a denial or a core attribute."""
    return claims[0].retracts or _settled_by_rules(claims)


def _within_its_turn(claim: Claim, window: Window) -> Claim:
    """A sentence that was sent in pieces quotes the last piece."""
    piece = window.turns[claim.evidence.position].content.strip()
    is_joined = claim.evidence.quote != piece and claim.evidence.quote.endswith(piece)
    return replace(claim, evidence=replace(claim.evidence, quote=piece)) if is_joined else claim


def _widen_quotes(turn: list[_Utterance]) -> None:
    """A quote takes in the sentences around it that describe the same thing and are no memory themselves.

    The claim's text stays short, since a repeat is known by it.
    """
    for index, each in enumerate(turn):
        if not (each.kept and each.sentence.text) or _settled_by_rules(each.claims):
            continue
        if any(claim.evidence != each.evidence for claim in each.claims):
            continue
        content, start, end = each.turn.content, each.sentence.start, each.sentence.end
        for after in turn[index + 1 : index + 1 + _MAX_FOLLOWING_SENTENCES]:
            joins = content[end : after.sentence.start] == " " and after.sentence.end - start <= MAX_CHARS
            if not (joins and _adds_detail(after)):
                break
            end = after.sentence.end
        if index and _REFERS_BACK.match(each.sentence.text) and _adds_detail(turn[index - 1]):
            before = turn[index - 1].sentence
            if content[before.end : start] == " " and end - before.start <= MAX_CHARS:
                start = before.start
        evidence = replace(each.evidence, quote=content[start:end])
        each.claims = [replace(claim, evidence=evidence) for claim in each.claims]


def _adds_detail(utterance: _Utterance) -> bool:
    text = utterance.sentence.text
    return not utterance.kept and bool(_DESCRIBES.match(text)) and len(terms(text)) >= 3


def _final_claims(utterances: list[_Utterance], policy: Policy) -> list[Claim]:
    speakers: defaultdict[str | None, SpeakerClaims] = defaultdict(lambda: SpeakerClaims(policy))
    for each in utterances:
        speaker = speakers[each.turn.name]
        if not speaker.amend(each.sentence, each.evidence) and each.kept:
            speaker.add(each.claims, each.sentence.lead_in)
    claims = [claim for speaker in speakers.values() for claim in speaker.claims]
    return sorted(claims, key=lambda claim: claim.evidence.position)
