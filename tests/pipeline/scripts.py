"""Scripts for the model, written as tables."""

from tests.support.model_server import claim, claims_reply, simple_claims, verdicts_reply


def fact(text, attribute="", value="", **fields):
    return {"text": text, "attribute": attribute, "value": value} | fields


def answering(claims=None, verdicts=None, hold=None):
    """`claims` maps a turn's text to a `fact` or a list of them; other turns are read as by default.

    `verdicts` maps a new fact's text to its relation to every old one. `hold` keeps the arbiter waiting.
    """

    def script(request):
        if request.purpose == "arbiter":
            judged = [pair for pair in request.pairs if pair.new_text in (verdicts or {})]
            return verdicts_reply(
                *((each.new, each.old, verdicts[each.new_text]) for each in judged), hold=hold
            )
        made = []
        for turn in request.turns:
            given = (claims or {}).get(turn.content)
            listed = [given] if isinstance(given, dict) else given
            made += simple_claims([turn]) if given is None else [claim(turn, **each) for each in listed]
        return claims_reply(*made)

    return script


def sent(model):
    """All that the server was sent, embedding requests included."""
    return "\n".join(str(request.body) for request in model.requests)


async def statuses(stack, *scope):
    return {memory.text: memory.status for memory in await stack.memories(*scope, all=True)}
