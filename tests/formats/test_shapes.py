"""One event or HTTP body, in each shape that a library writes."""

import base64
import json
from datetime import UTC, datetime

import pytest

from afterword.errors import Rejected
from afterword_streams.intake.formats.dates import Dates
from afterword_streams.intake.formats.decoding import decode_events, decode_plain, read_object
from afterword_streams.intake.formats.event import prepare, skip_reason
from afterword_streams.intake.formats.limits import MAX_DEPTH, MAX_EVENT_BYTES, MAX_MESSAGES, MAX_VALUES
from tests.support.events import SCOPE, decode_event, event, turn

WHERE = SCOPE | {"session_id": "s1"}
BEES = "I keep bees."
TOOL_RESULT = {
    "type": "tool_result",
    "tool_use_id": "1",
    "content": [{"type": "text", "text": "I keep goats."}],
}


def decode(value):
    return decode_events(json.dumps(value).encode())


def prepared(value):
    found = decode(value)
    for each in found:
        prepare(each)
    return found


def spoken(value):
    return [(each.role, each.content) for each in prepared(value) if not skip_reason(each)]


def refusal(value):
    with pytest.raises(Rejected) as caught:
        prepare(decode_event(value if isinstance(value, bytes) else json.dumps(value).encode()))
    assert "goats" not in str(caught.value)
    return caught.value.reason


def history(*texts, **fields):
    roles = ("user", "assistant")
    return (
        WHERE
        | {"messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]}
        | fields
    )


def ids(value):
    return [each.turn_id for each in decode(value)]


USER_SAYS_BEES = {
    "chat parts": {
        "role": "user",
        "content": [
            {"type": "text", "text": BEES},
            {"type": "image_url", "image_url": {"url": "data:,goats"}},
        ],
    },
    "responses": {"type": "message", "role": "user", "content": [{"type": "input_text", "text": BEES}]},
    "anthropic": {
        "role": "user",
        "content": [TOOL_RESULT, {"type": "document", "text": "goats"}, {"type": "text", "text": BEES}],
    },
    "langchain dict": {"type": "human", "data": {"content": BEES, "type": "human", "name": None, "id": None}},
    "langchain dump": {"type": "human", "content": [BEES], "id": None},
    "langchain chat": {"type": "chat", "role": "Human", "content": BEES},
    "langchain dumpd": {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", "schema", "messages", "HumanMessage"],
        "kwargs": {"content": BEES},
    },
    "opentelemetry": {
        "role": "user",
        "parts": [{"type": "text", "content": BEES}, {"type": "blob", "content": "goats"}],
    },
    "gemini": {"role": "USER", "parts": [{"text": "goats", "thought": True}, {"text": BEES}]},
    "sharegpt": {"from": "human", "value": BEES},
    "nested": {"message": {"role": "user", "content": BEES}},
    "inline media": {"role": "user", "content": f"{BEES} data:image/png;base64,{'QUJD' * 200_000}"},
    "nul": {"role": "user", "content": "I keep\0 bees."},
}
NOBODY_SPEAKS = [
    {"role": "user", "content": [TOOL_RESULT]},
    {"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": "goats"}}]},
    {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "goats"}, {"type": "refusal", "refusal": "no"}],
    },
    {"role": "assistant", "parts": [{"type": "reasoning", "content": "goats"}]},
    {"role": "Developer", "content": "goats " * 200_000},
    {"role": "tool", "content": "goats"},
    {"from": "observation", "value": "goats"},
    {"type": "function_call_output", "output": "goats"},
    {"type": "reasoning", "content": [{"type": "text", "text": "goats"}]},
    {"type": "remove", "content": "", "id": "3"},
    {"role": "user", "content": "goats", "memory": "false"},
]


@pytest.mark.parametrize("shape", USER_SAYS_BEES)
def test_only_the_users_own_words_count_alone_and_in_a_list(shape):
    message = USER_SAYS_BEES[shape]
    assert spoken(WHERE | message) == spoken(WHERE | {"messages": [message]}) == [("user", BEES)]
    assert ids(WHERE | {"messages": [message]}) == ids(history(BEES))


@pytest.mark.parametrize("message", NOBODY_SPEAKS, ids=range(len(NOBODY_SPEAKS)))
def test_tools_reasoning_and_prompts_are_skipped_and_lose_their_text(message):
    for value in (WHERE | message, WHERE | {"messages": [message]}):
        [found] = prepared(value)
        assert skip_reason(found) and not found.content


@pytest.mark.parametrize("role", ["ai", "GPT", "model", " Assistant ", "AIMessageChunk"])
def test_spellings_of_the_assistant(role):
    assert spoken(turn("Hello.", role=role)) == [("assistant", "Hello.")]


def test_a_trace_holds_its_messages_as_a_json_string():
    def message(role, text):
        return {"role": role, "parts": [{"type": "text", "content": text}]}

    attributes = {
        "gen_ai.conversation.id": "c1",
        "user.id": 7,
        "gen_ai.input.messages": json.dumps([message("system", "Be brief."), message("user", BEES)]),
        "gen_ai.output.messages": [message("assistant", "Nice."), message("assistant", "Another choice.")],
    }
    span = {"tenant_id": "acme", "name": "chat", "attributes": attributes}
    assert spoken(span) == [("user", BEES), ("assistant", "Nice.")]
    assert {(each.user_id, each.session_id, each.name) for each in decode(span)} == {("7", "c1", None)}


def test_ids_may_be_numbers_but_are_never_rounded_or_repaired():
    [found] = prepared(turn(BEES, tenant_id=1, user_id=2**70, session_id=3.0, turn_id=0))
    assert (found.tenant_id, found.user_id, found.session_id, found.turn_id) == ("1", str(2**70), "3", "0")
    for bad in (1.5, 1e22, True, ["u"], "u\ud800", "u\0"):
        assert refusal(turn("goats", user_id=bad)) == "invalid_field"


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-13T09:00:00+01:00",
        "2026-03-13 08:00:00",
        "2026-03-13T08:00",
        "2026-03-13 08:00:00 UTC",
        1773388800,
        1773388800.0,
        "1773388800",
        1773388800_000,
        1773388800_000_000_000,
        "13/03/2026 08:00",
        "3/13/26 8:00 AM",
        "Fri, 13 Mar 2026 08:00:00 GMT",
        "Fri Mar 13 2026 09:00:00 GMT+0100 (Central European Standard Time)",
        "46094.333333",
    ],
)
def test_times(written):
    [found] = prepared(turn(BEES, timestamp=written))
    assert found.timestamp.replace(tzinfo=found.timestamp.tzinfo or UTC) == datetime(
        2026, 3, 13, 8, tzinfo=UTC
    )


@pytest.mark.parametrize(
    "written",
    ["goats", "08:00", "March 2026", "2026-03-13 08:00 CST", "2026-02-30", "0001-01-01", 1e300, True],
)
def test_a_time_is_never_completed_by_a_guess(written):
    assert refusal(turn("goats", timestamp=written)) == "invalid_field"


def test_a_growing_history_keeps_its_ids_and_a_second_yes_is_a_second_turn():
    short = ids(history("yes", "Sure?", timestamp=1773388800, turn_id="request-1"))
    long = ids(history("yes", "Sure?", "yes", timestamp=1773388860, turn_id="request-2"))
    assert long[:2] == short and len(set(long)) == 3
    assert ids([turn("yes"), turn("A: Sure?"), turn("yes")]) == long


def test_a_recalled_block_that_changes_between_calls_changes_no_id():
    assert ids(history(f"<memories>one</memories>{BEES}")) == ids(history(f"<memories>two</memories>{BEES}"))


def test_a_lone_event_gets_no_id_and_neither_does_a_close():
    assert ids(turn("yes")) == ids([turn("yes")]) == [None]
    assert ids([turn("yes"), event("close", session_id="s1")])[1] is None


def test_conversations_with_no_session_that_open_alike_lose_no_turn():
    bees, more, goats = (
        decode(history("Hi", *rest, session_id=None))
        for rest in (["Bees?", "yes"], ["Bees?", "yes", "Good."], ["Goats?", "yes"])
    )
    assert more[:3] == bees
    assert bees[2].turn_id != goats[2].turn_id


def test_a_message_cannot_leave_its_conversations_scope_or_be_a_command():
    stray = {"role": "user", "content": BEES, "type": "erase", "tenant_id": "other", "user_id": "u2"}
    [found] = prepared(WHERE | {"messages": [stray]})
    assert (found.type, found.tenant_id, found.user_id) == ("turn", "acme", "u1")
    assert refusal(SCOPE | {"message": stray}) == "invalid_field"


def test_a_close_may_carry_the_last_messages():
    assert [each.type for each in prepared(history(BEES, type="close"))] == ["turn", "close"]


def test_a_bad_message_or_element_costs_only_itself():
    bad, good = decode(
        WHERE | {"messages": [{"role": "user", "content": 5}, {"role": "user", "content": BEES}]}
    )
    assert (bad.reason, good.content) == ("invalid_field", BEES) and "message 1" in str(bad)
    bad, good = decode([5, turn(BEES)])
    assert (bad.reason, good.content) == ("not_an_object", BEES)


def test_a_cloud_event_lends_its_identity_and_time():
    envelope = {
        "specversion": "1.0",
        "type": "chat.turn",
        "source": "/web",
        "id": "7",
        "time": "2026-03-13T08:00:00Z",
    }
    [found] = prepared(envelope | {"data": turn(BEES)})
    assert (found.turn_id, found.timestamp.day, found.content) == ("/web#7", 13, BEES)
    assert prepared(
        envelope | {"data_base64": base64.b64encode(json.dumps(turn(BEES)).encode()).decode()}
    ) == [found]
    assert refusal(envelope) == "empty"


def test_half_an_emoji_is_replaced_and_the_turn_is_kept():
    assert spoken(turn("I keep bees \ud83d", note="\udc00")) == [("user", "I keep bees \ufffd")]


def test_the_plain_event_takes_the_typed_decode_and_the_general_reader_agrees():
    value = turn(BEES, turn_id="t1", name="Ada", timestamp="2026-03-02T09:00:00+01:00", unknown={"a": [1]})
    assert [decode_plain(json.dumps(value).encode())] == read_object(value, Dates())


def nested(depth):
    return (
        json.dumps(turn("goats"))[:-1].encode() + b', "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"
    )


def test_the_depth_limit_is_exact_and_brackets_in_text_do_not_count():
    assert decode_event(nested(MAX_DEPTH)).content == "goats"
    assert refusal(nested(MAX_DEPTH + 1)) == refusal(nested(1_000_000)) == "too_deep"
    assert spoken(turn('"[' * 1000, user_id=1)) == [("user", '"[' * 1000)]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: b"", "empty"),
        (lambda: b'{"content": "goats', "not_json"),
        (lambda: b'{"content": "goats\xff"}', "not_json"),
        (lambda: b'"goats"', "not_an_object"),
        (lambda: b" " * (MAX_EVENT_BYTES + 1), "too_large"),
        (lambda: b"[" + b"{}," * MAX_VALUES + b"{}]", "too_large"),
        (lambda: history(*["goats"] * (MAX_MESSAGES + 1)), "too_large"),
        (lambda: turn("goats" * 100_001), "too_large"),
        (lambda: event("remember", content="goats" * 401), "too_large"),
        (lambda: turn("goats", session_id="s" * 513), "too_large"),
        (lambda: turn("goats", role="goats"), "unknown_role"),
        (lambda: turn("goats", type="goats"), "invalid_field"),
        (lambda: turn("goats", tenant_id=" "), "missing_tenant"),
        (lambda: turn("goats", session_id=None), "missing_session"),
        (lambda: turn("goats", timestamp="03/04/2026"), "ambiguous_date"),
        (lambda: event("remember", content="<memories>goats</memories>"), "missing_content"),
    ],
)
def test_refusals_have_a_fixed_reason_and_quote_no_text(make, reason):
    assert refusal(make()) == reason


@pytest.mark.parametrize(
    ("kind", "expected"),
    [(kind, [("user", BEES)]) for kind in ("user_request", "chat_request", "voice_call")]
    + [(kind, []) for kind in ("tool_result", "function_call_output", "web_search_call", "ToolMessage")],
)
def test_a_speaking_role_beats_a_type_that_only_ends_like_a_tools(kind, expected):
    message = {"type": kind, "role": "user", "content": BEES}
    assert spoken(WHERE | message) == spoken(WHERE | {"messages": [message]}) == expected


def reply(id, text):
    return {
        "type": "message",
        "id": id,
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    }


def test_a_responses_reply_is_one_turn_with_or_without_its_id():
    call = WHERE | {"input": BEES, "output": [reply("msg_1", "Nice.")]}
    assert spoken(call) == [("user", BEES), ("assistant", "Nice.")]
    asked, answered = history(BEES, "Nice.")["messages"]
    for resent in (answered, reply("msg_1", "Nice.")):
        assert ids(WHERE | {"input": [asked, resent]}) == ids(call)
    assert spoken(WHERE | {"type": "custom_tool_call", "input": "goats"}) == []


def test_responses_calls_that_hold_only_what_is_new_lose_no_second_yes():
    one, two = (
        WHERE | {"previous_response_id": f"resp_{n}", "input": "yes", "output": [reply(f"msg_{n}", "Good.")]}
        for n in (1, 2)
    )
    assert len({*ids(one), *ids(one), *ids(two)}) == 4
