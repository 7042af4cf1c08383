"""A team's chat, and a scripted model that also writes recaps."""

from afterword import Scope
from tests.support.model_server import claim, claims_reply, simple_claims, verdicts_reply

TEAM = "team"
ANA, BEN, CY = (Scope("acme", each) for each in ("ana", "ben", "cy"))
WHOLE_TEAM = Scope.of_group("acme", TEAM)


def chat(*lines, id="s1", group=TEAM, tenant="acme"):
    """Each line is a user id and a text, or only the text of a reply. A member's name is their id, capitalised."""
    where, events = {"tenant_id": tenant, "memory_group": group, "session_id": id}, []
    for number, line in enumerate(lines, 1):
        if isinstance(line, str):
            said = {"role": "assistant", "content": line}
        else:
            said = {"role": "user", "user_id": line[0], "name": line[0].title(), "content": line[1]}
        events.append(where | said | {"turn_id": f"t{number}"})
    return [*events, where | {"type": "close"}]


def recapping(request):
    """Each reply is its own recap, and a chat's summary is all that its members said."""
    if request.purpose == "arbiter":
        return verdicts_reply(*((new, None, "yes") for new in request.doubts))
    spoken = [each for each in request.turns if each.role == "user"]
    made = simple_claims(spoken)
    made += (claim(each, each.content, recap="reply") for each in request.turns if each.role != "user")
    made += [claim(spoken[-1], "Talked of: " + " ".join(each.content for each in spoken), recap="chat")]
    return claims_reply(*made)


async def said(client, whose=WHOLE_TEAM, **options):
    """Each served memory's author and text."""
    return {(each.user_id, each.text) for each in await client.memories(whose, **options)}


async def id_of(client, text, whose=WHOLE_TEAM):
    [found] = [
        each.id for each in await client.memories(whose, statuses=["current", "pending"]) if each.text == text
    ]
    return found


async def member(api, user, *groups):
    """A client with a token for these groups."""
    backend = api.client_for(await api.key(user.tenant_id))
    return api.client_for((await backend.create_token(user, group=groups)).token)
