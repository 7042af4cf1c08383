from tests.support.events import session
from tests.support.stack import running, scripted

SESSIONS = {
    "trivia": ("What is the capital of Peru?", "A: Lima. I live in a data centre.", "ok thanks"),
    "fact": ("Hello!", "I keep bees."),
    "answer": ("A: What is your dog called?", "Rolo"),
    "french": ("Je suis apicultrice.",),
}


async def test_the_gate_spares_the_model_only_empty_windows_and_only_where_it_is_on(tmp_path, model):
    async with running(tmp_path, **scripted(model), tenants={"acme": {"gate": True}}) as stack:
        await stack.feed(*(session(*lines, id=id) for id, lines in SESSIONS.items()))
        asked = {request.turns[-1].content for request in model.requests if request.purpose == "extract"}
        assert asked == {"I keep bees.", "Rolo", "Je suis apicultrice."}
        assert await stack.texts() == ["Keeps bees"]
        gated = await stack.status()
        assert (gated.skipped_by_reason, gated.waiting) == ({"gate": 3}, 0)

        await stack.feed(session(*SESSIONS["trivia"], tenant_id="globex"))
        ungated = await stack.status()
        assert (ungated.model_calls, ungated.skipped_by_reason) == (gated.model_calls + 1, {"gate": 3})
