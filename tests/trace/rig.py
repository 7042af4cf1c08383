"""Traces and statuses of a running `Stack`."""

import msgspec

from afterword import Scope
from afterword_service.access.audit import Audit
from afterword_service.cli.trace import trace_lines
from afterword_service.operations.oversight import Oversight
from afterword_service.operations.replay import Replayer
from afterword_streams.log.generations import Selection

ANA = Scope("acme", "u1")


def oversight(stack):
    return Oversight(stack.runtime, Audit(stack.runtime))


async def trace(stack, session_id="s1", turn_id=None, scope=ANA):
    return await oversight(stack).trace("test", scope, session_id, turn_id)


def states(found):
    return [(turn.turn_id, turn.state, turn.reason) for turn in found.turns]


def fates(found):
    return {turn.turn_id: [(claim.fate, claim.reason) for claim in turn.claims] for turn in found.turns}


def shown(found):
    return msgspec.json.encode(found).decode() + "\n".join(trace_lines(found))


async def replay_and_promote(stack, source):
    replayer = Replayer(stack.runtime)
    build = await replayer.plan(source, Selection(), False)
    await stack.wait(replayer.build(build))
    await stack.wait(replayer.promote(build.generation.number))
