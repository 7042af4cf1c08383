"""The trace and a tenant's status, over HTTP and in a terminal."""

import pytest

from afterword import Scope
from afterword.client import Forbidden
from afterword.client.errors import Invalid
from afterword.times import to_datetime
from afterword.trace import Trace, TracedClaim, TracedMemory, TracedTurn
from afterword_service.cli import trace as command
from tests.api.rig import ANA, serving
from tests.support.events import session
from tests.trace.rig import fates

SUPPORT = Scope("acme", "u1", "support")


async def test_only_a_tenants_key_reads_a_trace_or_a_status_and_the_trace_is_audited(tmp_path, model):
    async with serving(tmp_path, model) as api:
        await api.stack.feed(session("I keep bees."), session("I like tea.", memory_namespace="support"))
        await api.stack.feed(session("I play oboe.", tenant_id="shop"))
        operator = api.client_for(await api.key())
        assert fates(await operator.trace(ANA, "s1", turn_id="t1")) == {"t1": [("added", None)]}
        assert (await operator.trace(SUPPORT, "s1")).turns[0].claims[0].text == "Likes tea"
        assert (await operator.trace(Scope("acme", "u2"), "s1")).turns == []
        assert (await operator.status("acme")).extracted == 2
        with pytest.raises(Invalid):
            await operator.trace(ANA, " ")
        for key in (
            await api.key("shop"),
            await api.key(user="u1"),
            (await operator.create_token(ANA)).token,
        ):
            for call in (api.client_for(key).trace(ANA, "s1"), api.client_for(key).status("acme")):
                with pytest.raises(Forbidden):
                    await call
        bound = api.client_for((await api.keyring.create("test", "acme", None, "", namespace="support"))[1])
        assert (await operator.trace(SUPPORT, "s1")).other_namespaces == [""]
        assert (found := await bound.trace(SUPPORT, "s1")).turns and found.other_namespaces == []
        for call in (bound.trace(Scope("acme", "u1", "other"), "s1"), bound.status("acme")):
            with pytest.raises(Forbidden):
                await call
        noted = [each for each in (await operator.audit("acme", "u1")).entries if each.action == "trace"]
        assert [each.namespace for each in noted] == ["support"] * 3 + [""]


def test_users_text_cannot_drive_the_terminal(monkeypatch, capsys):
    text = "a\x1b[2J\nTurn forged\u202e"
    claim = TracedClaim("added", "Made a new memory.", text=text, memory=TracedMemory("m", text, "current"))
    turn = TracedTurn(text, "user", to_datetime(0), "extracted", "Extracted.", claims=[claim])
    monkeypatch.setattr(command, "run", lambda work: Trace("acme", "u1", "", "s1", 1, [turn], [], False))
    command.trace("acme", "s1", user="u1")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 4 and all(map(str.isprintable, lines))
