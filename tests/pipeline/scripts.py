"""Scripts for the model, written as tables."""

from difflib import SequenceMatcher

from tests.support.model_server import Reply, claim, claims_reply, simple_claims, verdicts_reply


def fact(text, attribute="", value="", **fields):
    return {"text": text, "attribute": attribute, "value": value} | fields


def answering(claims=None, verdicts=None, hold=None, unsaid=()):
    """`claims` maps a turn's text to a `fact` or a list of them; other turns are read as by default.

    `verdicts` maps a new fact's text to its relation to the old one that is spelled most like it. The arbiter
    says yes to each doubtful claim whose text is not in `unsaid`. `hold` keeps it waiting.
    """

    def script(request):
        if request.purpose == "arbiter":
            checks = [(new, None, "no" if text in unsaid else "yes") for new, text in request.doubts.items()]
            closest = {each.new: each for each in sorted(request.pairs, key=_likeness)}.values()
            judged = [each for each in closest if each.new_text in (verdicts or {})]
            relations = [(each.new, each.old, verdicts[each.new_text]) for each in judged]
            return verdicts_reply(*checks, *relations, hold=hold)
        made = []
        for turn in request.turns:
            given = (claims or {}).get(turn.content)
            listed = [given] if isinstance(given, dict) else given
            made += simple_claims([turn]) if given is None else [claim(turn, **each) for each in listed]
        return claims_reply(*made)

    return script


def _likeness(pair):
    return SequenceMatcher(None, pair.new_text, pair.old_text).ratio()


def sent(model):
    """All that the server was sent, embedding requests included."""
    return "\n".join(str(request.body) for request in model.requests)


async def statuses(stack, *scope):
    return {memory.text: memory.status for memory in await stack.memories(*scope, all=True)}


def judging(claims=None, pairs=None, words=None, hold=None):
    """As `answering`, with an arbiter that answers only from tables.

    `pairs` maps (new text, old text) to a relation, or to one and the words that still hold. `words` maps a new
    text to what it says of it alone. Otherwise a doubt gets a yes, and a text whose kind is asked is a fact.
    """

    def script(request):
        if request.purpose != "arbiter":
            return answering(claims)(request)
        usual = dict.fromkeys(request.marked("(kind?)"), "fact") | dict.fromkeys(request.doubts, "yes")
        rows = [
            (new, None, (words or {}).get(text, usual.get(new))) for new, text in request.marked("").items()
        ]
        for pair in request.pairs:
            given = (pairs or {}).get((pair.new_text, pair.old_text))
            rows.append((pair.new, pair.old, *(given if isinstance(given, tuple) else [given])))
        return verdicts_reply(*(each for each in rows if each[2]), hold=hold)

    return script


def filtered(script):
    """A content filter refuses every call to the arbiter."""
    return lambda request: (
        Reply(finish_reason="content_filter") if request.purpose == "arbiter" else script(request)
    )
