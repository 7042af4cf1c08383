"""What the arbiter's answers, or the lack of them, make of a window's claims."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from afterword.errors import Rejected
from afterword.memory import Entry, Mention
from afterword.policy import Policy
from afterword.ports import Relation
from afterword.records import Scope
from afterword.rules import disputes
from afterword.rules.mentions import mentions_of
from afterword_extractors.guards.vetting import in_own_words
from afterword_streams.consolidate.workspace import Workspace

_REFUSALS = {"no": "refused:ungrounded", "topic": "refused:topic"}


def checked(
    scope: Scope, mentions: Sequence[Mention], checks: Mapping[str, str], policy: Policy
) -> tuple[list[Mention], Counter[str]]:
    """The mentions that may be stored, none with its exchange, and the counts of the others."""
    kept = []
    counts: Counter[str] = Counter()
    for mention in mentions:
        claim, answer = mention.claim, checks.get(mention.id, "")
        if claim and claim.forgets and answer == "topic":
            answer = "yes" if claim.plain else ""  # A request stores nothing, whatever it is about.
        if claim and answer in _REFUSALS:
            counts[_REFUSALS[answer]] += 1
        elif claim is None or not claim.exchange:
            kept.append(mention)
        elif answer == "yes":
            kept.append(replace(mention, claim=replace(claim, exchange="", plain=False)))
        else:
            try:
                own = [in_own_words(claim, policy)]
            except Rejected as refusal:
                counts[f"refused:{refusal.reason}"] += 1
                continue
            [said] = mentions_of(scope, own, policy, mention.origin, mention.model, mention.prompt_version)
            kept.append(replace(said, id=mention.id))
    return kept, counts


async def linked(
    workspace: Workspace,
    mentions: Sequence[Mention],
    verdicts: Mapping[str, Sequence[tuple[Entry, Relation]]],
) -> list[Mention]:
    """`mentions` with their verdicts. One about another claim of the window is about that claim as it was kept."""
    stored = await workspace.find(each.facts[-1] for each in mentions)
    by_id = {each.id: _as_first_judged(each, stored) for each in mentions}
    for id, judged_pairs in verdicts.items():
        for judged, relation in judged_pairs if id in by_id else ():
            own = by_id.get(judged.id)
            by_id[id] = disputes.link(
                by_id[id], replace(judged, mentions=(own,)) if own else judged, relation
            )
    return list(by_id.values())


def _as_first_judged(mention: Mention, stored: Sequence[Entry]) -> Mention:
    """A text that the arbiter told apart from a plain rewording stays apart when it is said again."""
    text_key = mention.facts[-1]
    apart = any(
        each.facts[:1] == (text_key,) and each.kin == mention.kin for e in stored for each in e.mentions
    )
    return replace(mention, facts=(text_key,)) if apart else mention
