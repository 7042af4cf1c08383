"""Facts that their users forget by id as soon as they see them, whatever else is still on its way."""

import asyncio

from afterword.records import Scope
from afterword.times import to_datetime
from afterword_core.records import Command
from afterword_streams.log.commands import append_commands
from afterword_streams.log.generations import Generations
from tests.simulation.services import PARTITIONS, Link, SimLog, clock
from tests.simulation.story import ACCOUNT, FORGOTTEN, GUEST, START_US, Sent

SESSION = "secrets"
SECRETS = {FORGOTTEN: ["u0"], "employer=Quill": ["u0"], "safe=marlow": [GUEST, ACCOUNT]}
"""Each with the user ids under which it may be found."""
_TURNS = [("u0", "employer=Ashby"), ("u0", "employer=Quill"), ("u0", FORGOTTEN), (GUEST, "safe=marlow")]


def with_secrets(sent, random):
    """One is a repeat that may come after its forget, one ends an older fact, and one is a guest's."""
    sent = list(sent)
    for number, (user, content) in enumerate(_TURNS):
        where = {"tenant_id": "acme", "user_id": user, "session_id": f"{SESSION}{number}"}
        turn = {"turn_id": "secret", "role": "user", "content": content}
        events = [where | turn | {"timestamp": to_datetime(START_US + number)}, where | {"type": "close"}]
        at, partition = random.randrange(len(sent)), random.randrange(PARTITIONS)
        sent[at:at] = [Sent(0, partition, each) for each in events]
    return sent


async def forget_secrets(group):
    """By an event, or past the input topic as the API does."""
    waiting, log = dict(SECRETS), SimLog(Link(group.cluster))
    while waiting:
        await asyncio.sleep(0.3)
        for text, users in list(waiting.items()) if group.serving else ():
            held = [each for user in users for each in await group.store.entries(Scope("acme", user))]
            if not (found := next((each for each in held if each.text.rstrip("!") == text), None)):
                continue
            del waiting[text]
            if group.random.random() < 0.5:
                user = found.scope.user_id
                group.publish({"tenant_id": "acme", "user_id": user, "type": "forget", "memory_id": found.id})
            else:
                command = Command(text, found.scope, "forget", clock(), clock(), memory_id=found.id)
                await append_commands(log, Generations(log, group.cluster.topics), [command])
