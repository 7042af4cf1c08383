"""The exports and tables of other programs: nothing in them is believed, dated or dropped without a word."""

import json

import pytest

from afterword.errors import Misconfigured
from tests.formats.rig import publish
from tests.formats.test_files import CHATGPT, WHO, jsonl, table, zipped
from tests.support.events import event, turn

NO_PARENT = "00000000-0000-4000-8000-000000000000"
TREE = [
    ("m1", None, "user", "Hello."),
    ("m2", "m1", "assistant", "Hi."),
    ("m3", "m2", "user", "I am allergic to shellfish."),
    ("m4", "m3", "assistant", "No shellfish."),
    ("m5", "m2", "user", "I am allergic to sesame."),
    ("m6", "m5", "assistant", "No sesame."),
]
STANDING = ["Hello.", "Hi.", "I am allergic to sesame.", "No sesame."]


def at(id):
    return f"2024-05-01T10:0{id[1]}:00.000Z"


def claude(tree=TREE, **fields):
    messages = [
        {"uuid": id, "parent_message_uuid": parent or NO_PARENT, "text": text, "created_at": at(id)}
        | {"sender": "human" if role == "user" else role}
        for id, parent, role, text in tree
    ]
    return {"uuid": "c1", "name": "Food", "chat_messages": messages} | fields


def open_webui(tree=TREE, current="m6"):
    notes = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> goats\n</details>\n'
    messages = {
        id: {"id": id, "parentId": parent, "role": role, "timestamp": 1714557600 + int(id[1])}
        | {"content": notes * (role == "assistant") + text}
        for id, parent, role, text in tree
    }
    chat = {"title": "Food", "history": {"currentId": current, "messages": messages}}
    return {"id": "c1", "title": "Food", "chat": chat | {"messages": list(messages.values())[:4]}}


def librechat(tree=TREE):
    return [
        {"sender": "Ines" if role == "user" else "Kitchen helper", "text": text}
        | {"isCreatedByUser": role == "user", "messageId": id, "parentMessageId": parent or NO_PARENT}
        | {"conversationId": "c1", "createdAt": at(id)}
        for id, parent, role, text in tree
    ]


def nested(messages, id, parent, children, under):
    return [
        each | {children: nested(messages, id, parent, children, each[id])}
        for each in messages
        if each[parent] == under
    ]


def oasst():
    return [
        {"message_id": id, "parent_id": parent, "role": "prompter" if role == "user" else role, "text": text}
        | {"created_date": at(id), "message_tree_id": "c1", "deleted": id in ("m3", "m4")}
        for id, parent, role, text in TREE
    ]


LIBRECHAT_TREE = nested(librechat(), "messageId", "parentMessageId", "children", NO_PARENT)
EXPORTS = {
    "claude": json.dumps([claude()]),
    "claude, newest first": json.dumps([claude(TREE[::-1])]),
    "open webui": json.dumps([open_webui()]),
    "open webui, unwrapped": json.dumps([open_webui()["chat"] | {"id": "c1"}]),
    "librechat": json.dumps({"conversationId": "c1", "title": "Food", "messages": librechat()}, indent=2),
    "librechat, recursive": json.dumps({"conversationId": "c1", "messagesTree": LIBRECHAT_TREE}),
    "librechat, nested": json.dumps({"conversationId": "c1", "recursive": True, "messages": LIBRECHAT_TREE}),
    "librechat, bare": json.dumps(librechat(), indent=2),
    "librechat, database": jsonl(
        [each | {"createdAt": {"$date": each["createdAt"]}} for each in librechat()[::-1]]
    ),
    "librechat, csv": table(librechat()),
    "oasst": jsonl(oasst()),
    "oasst, trees": jsonl(
        [{"message_tree_id": "c1", "prompt": nested(oasst(), "message_id", "parent_id", "replies", None)[0]}]
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
async def test_an_export_gives_the_last_branch_with_its_own_ids_and_times(tmp_path, name):
    found = await publish(tmp_path, EXPORTS[name], **WHO)
    turns = [each for each in found.events if each.content]
    assert (found.texts, found.reports) == (STANDING, [])
    assert [each.turn_id for each in turns] == ["m1", "m2", "m5", "m6"]
    assert [each.role for each in turns] == ["user", "assistant"] * 2
    assert {(each.session_id, each.timestamp.year) for each in turns} == {("c1", 2024)}
    deleted = {(each.session_id, each.turn_id) for each in found.events if each.type == "delete"}
    assert deleted == (set() if name == "oasst" else {("c1", "m3"), ("c1", "m4")})


@pytest.mark.parametrize("export", [claude(current_leaf_message_uuid="m4"), open_webui(current="m4")])
async def test_the_branch_on_screen_outranks_a_newer_one(tmp_path, export):
    found = await publish(tmp_path, json.dumps([export]), **WHO)
    assert found.texts[-1] == "No shellfish." and "delete" not in found.story


async def test_a_later_chatgpt_export_deletes_the_message_that_was_edited_away(tmp_path):
    mapping = {
        id: {
            "parent": parent,
            "message": {
                "author": {"role": role},
                "content": {"parts": [text]},
                "create_time": 1714557600 + int(id[1]),
            },
        }
        for id, parent, role, text in TREE
    }
    found = await publish(
        tmp_path, json.dumps([{"id": "c1", "mapping": mapping, "current_node": "m6"}]), **WHO
    )
    assert found.texts == STANDING
    assert [each.turn_id for each in found.events if each.type == "delete"] == ["m3", "m4"]


async def test_an_open_webui_reply_is_read_from_its_output(tmp_path):
    chat = open_webui()
    items = [
        {"type": kind, "content": [{"type": "output_text", "text": kind}]}
        for kind in ("reasoning", "message")
    ]
    chat["chat"]["history"]["messages"]["m6"] |= {"content": "", "output": items}
    assert (await publish(tmp_path, json.dumps([chat]), **WHO)).texts[-1] == "message"


@pytest.mark.parametrize(
    ("field", "value"), [("body", "I keep bees."), ("replies", [{"role": "user", "content": "I keep bees."}])]
)
async def test_words_that_are_passed_over_are_told_of(tmp_path, field, value):
    messages = [{"role": "user", "content": "Hi"}, {"role": "user", field: value}]
    found = await publish(tmp_path, jsonl([{"messages": messages}]), **WHO)
    assert found.texts == ["Hi"] and f"message 2: `{field}`" in found.reports[0]


@pytest.mark.parametrize("write", [jsonl, table, lambda rows: jsonl([{"messages": rows}])])
@pytest.mark.parametrize("column", ["sender_name", "Author Name", "displayName", "sender"])
async def test_two_speakers_stay_two(tmp_path, write, column):
    rows = [
        {"role": "user", column: name, "content": "Hi", "timestamp": at("m1")}
        for name in ("Noor", "Tomas", "user")
    ]
    found = await publish(tmp_path, write(rows), seal=False, **WHO)
    assert [each.name for each in found.events] == ["Noor", "Tomas", None]


@pytest.mark.parametrize("write", [jsonl, table])
@pytest.mark.parametrize("column", ["username", "Nickname", "sender_id", "authorHandle", "from_email"])
async def test_a_field_names_speakers_only_in_a_session_where_it_tells_them_apart(tmp_path, write, column):
    rows = [
        {
            "user_id": "u1",
            "session_id": id,
            "role": "user",
            column: name,
            "content": "Hi",
            "timestamp": at("m1"),
        }
        for id, name in [
            ("solo", "ada"),
            ("solo", "ada"),
            ("group", "noor"),
            ("group", "tomas"),
            ("group", "u1"),
        ]
    ]
    lists = [{"user_id": "u1", "messages": each} for each in (rows[:2], rows[2:])]
    for content in (write(rows), jsonl(lists)):
        found = await publish(tmp_path, content, seal=False, **WHO)
        assert ([each.name for each in found.events], found.reports) == (
            [None, None, "noor", "tomas", None],
            [],
        )


@pytest.mark.parametrize("write", [jsonl, table, lambda rows: jsonl([{"messages": rows}])])
async def test_an_unknown_field_that_may_tell_speakers_apart_is_told_of(tmp_path, write):
    rows = [
        {"role": "user", "wer": name, "content": "Hi", "timestamp": at("m1")} for name in ("Noor", "Tomas")
    ]
    [report] = (await publish(tmp_path, write(rows), **WHO)).reports
    assert "--field name=wer" in report
    assert not (await publish(tmp_path, write(rows), fields={"name": "wer"}, **WHO)).reports


@pytest.mark.parametrize(
    "header", ["user_input,ai_output", "Human Message,LLM Response", "customer_text,agent_reply"]
)
async def test_an_exchange_is_known_by_who_speaks_in_each_column(tmp_path, header):
    assert (await publish(tmp_path, f"{header}\nHi,Hello", **WHO)).texts == ["Hi", "Hello"]


@pytest.mark.parametrize("write", [claude, open_webui])
async def test_an_edited_first_message_is_dropped_and_a_gap_loses_nothing(tmp_path, write):
    edited = [("m3", None, *TREE[2][2:]), TREE[3], ("m5", None, *TREE[4][2:]), TREE[5]]
    assert (await publish(tmp_path, json.dumps([write(edited)]), **WHO)).texts == STANDING[2:]
    assert (await publish(tmp_path, json.dumps([write([TREE[0], *TREE[2:]])]), **WHO)).texts == [
        STANDING[0],
        *STANDING[2:],
    ]


async def test_answers_to_one_message_all_stand_in_a_list_that_is_no_export(tmp_path):
    replies = [{"id": n, "parent_id": 0, "role": "user", "content": f"reply {n}"} for n in (1, 2)]
    assert len((await publish(tmp_path, jsonl([{"messages": replies}]), **WHO)).texts) == 2


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([CHATGPT | {"is_do_not_remember": True}]),
        json.dumps([CHATGPT | {"is_temporary_chat": True}]),
        json.dumps({"conversationId": "c1", "isTemporary": True, "messages": librechat()}),
        jsonl([turn("I keep bees.", timestamp="2026-01-05T00:00:00Z", is_do_not_remember=True)]),
        "role,content,Is Do Not Remember\nuser,I keep bees.,TRUE\n",
        json.dumps([CHATGPT | {"is_do_not_remember": False, "memory_scope": "global_disabled"}]),
        json.dumps({"messages": [each | {"expiredAt": at("m1")} for each in librechat()]}),
        *(
            write([turn("I keep bees.", timestamp=at("m1")) | mark])
            for write in (jsonl, table)
            for mark in ({"isDoNotRemember": 1}, {"IS_TEMPORARY": "t"}, {"deleted_at": at("m2")})
        ),
    ],
    ids=range(13),
)
async def test_what_is_marked_not_to_be_remembered_travels_as_opted_out_with_no_text(tmp_path, content):
    found = await publish(tmp_path, content, seal=False, **WHO)
    assert found.events and not any(each.memory or each.content for each in found.events)
    assert not found.reports


@pytest.mark.parametrize(
    "mark",
    [
        *({"deletedAt": never} for never in (None, "", 0, "0001-01-01T00:00:00Z", "0000-00-00 00:00:00")),
        {"memory_scope": "global_enabled", "is_deleted": "false"},
        {"isTemporary": False, "expiredAt": at("m1")},
    ],
)
async def test_a_mark_that_is_not_set_keeps_nothing_out(tmp_path, mark):
    found = await publish(tmp_path, json.dumps({"messages": [each | mark for each in librechat()]}), **WHO)
    assert found.texts == STANDING


async def test_the_flag_names_the_user_of_an_open_webui_export_unless_it_holds_several(tmp_path):
    chats = [open_webui() | {"id": account, "user_id": account} for account in ("7f3c", "9b1e")]
    own = await publish(tmp_path, json.dumps(chats[:1]), tenant="acme", user="ada")
    assert {each.user_id for each in own.events} == {"ada"}
    everyones = await publish(tmp_path, json.dumps(chats), tenant="acme")
    assert {each.user_id for each in everyones.events} == {"7f3c", "9b1e"}
    with pytest.raises(Misconfigured, match="several accounts"):
        await publish(tmp_path, json.dumps(chats), tenant="acme", user="ada")


@pytest.mark.parametrize("name", ["createdAt", "created", "sent_at", "Date", "@timestamp", "ts", "send_date"])
@pytest.mark.parametrize("time", ["2024-05-01T10:00:00Z", 1714557600000, {"$date": "2024-05-01T10:00:00Z"}])
async def test_a_time_under_another_name_dates_its_turn(tmp_path, name, time):
    said = {"role": "user", "content": "I live in Porto."}
    shapes = said | {name: time}, {"messages": [said | {name: time}]}, {"messages": [said], name: time}
    for shape in shapes:
        found = await publish(tmp_path, jsonl([shape]), **WHO)
        assert (found.events[0].timestamp.year, found.undated) == (2024, [])


SAID = {"role": "user", "content": "I live in Porto.", "when": "2024-05-01", "time": 25_000}


@pytest.mark.parametrize(
    "content", [jsonl([SAID]), jsonl([{"messages": [SAID]}]), "role,content,when\nuser,Hi,2024-05-01\n"]
)
async def test_turns_with_no_known_time_are_told_of_with_the_flag_that_mends_it(tmp_path, content):
    found = await publish(tmp_path, content, **WHO)
    [warning] = found.undated
    assert "1 of its turns" in warning and "--field timestamp=" in warning and not found.problems
    mended = await publish(tmp_path, content, fields={"timestamp": "when"}, **WHO)
    assert (mended.events[0].timestamp.year, mended.undated) == (2024, [])


async def test_a_mistyped_path_to_the_time_is_named(tmp_path):
    found = await publish(tmp_path, jsonl([SAID]), fields={"timestamp": "wehn"}, **WHO)
    assert "check --field timestamp=wehn" in found.undated[0]


@pytest.mark.parametrize(
    "sender", ["Agent", "GPT-4o", "claude-3-opus", "Claude 3.5 Sonnet", "meta/llama3:8b"]
)
async def test_an_agent_or_a_model_is_the_assistant(tmp_path, sender):
    found = await publish(tmp_path, f"sender,text\ncustomer,Hi\n{sender},Hello\nClaude Martin,Salut\n", **WHO)
    assert [each.role for each in found.events if each.content] == ["user", "assistant"]
    assert found.reports[0].startswith("file0:4:") and "--role NAME=user" in found.reports[0]


OWN_ROLES = [{"sender": "Visitor", "text": "Hi"}, {"sender": "desk", "text": "Hello"}]


@pytest.mark.parametrize(
    "content", [table(OWN_ROLES), jsonl(OWN_ROLES), jsonl([{"id": 1, "conversations": OWN_ROLES}])]
)
async def test_roles_can_be_mapped_in_every_kind_of_file(tmp_path, content):
    found = await publish(tmp_path, content, roles={"visitor": "user", "desk": "assistant"}, **WHO)
    assert [each.role for each in found.events if each.content] == ["user", "assistant"]


async def test_mapping_roles_leaves_commands_as_they_are(tmp_path):
    content = jsonl([turn("Hi", role="visitor"), event("erase")])
    assert (await publish(tmp_path, content, roles={"visitor": "user"}, seal=False)).story == ["Hi", "erase"]


@pytest.mark.parametrize("write", [table, jsonl])
@pytest.mark.parametrize(
    ("asked", "answered", "fields"),
    [
        ("prompt", "response", {}),
        ("User Message", "Bot Response", {}),
        ("input", "output", {}),
        ("user", "assistant", {}),
        ("Q", "A", {"prompt": "Q", "response": "A"}),
    ],
)
async def test_a_row_with_a_question_and_its_answer_gives_both(tmp_path, write, asked, answered, fields):
    rows = [{asked: "yes", answered: reply, "date": "2024-05-01"} for reply in ("Good.", "Done.")]
    found = await publish(tmp_path, write(rows), fields=fields, **WHO)
    turns = [each for each in found.events if each.content]
    assert (found.texts, found.reports) == (["yes", "Good.", "yes", "Done."], [])
    assert [(each.role, each.user_id) for each in turns] == [("user", "u1"), ("assistant", "u1")] * 2
    assert len({each.turn_id for each in turns}) == 4


async def test_a_zip_of_zips_gives_its_conversations_alone(tmp_path):
    members = {
        "User Online Activity/Conversations__a-chatgpt-0001.zip": zipped(
            {"conversations-000.json": json.dumps([CHATGPT]), "user.json": "{}"}
        ),
        "User Online Activity/Conversations__a-chatgpt-0002.zip": zipped({"a.png": "\0"}),
        "Financial/Invoices.csv": "a,b\n1,2\n",
    }
    found = await publish(tmp_path, zipped(members), **WHO)
    assert (found.texts, found.reports) == (["I keep bees.", "Two hives.", "Nice."], [])


async def test_a_bomb_inside_a_zip_of_zips_is_refused_unread(tmp_path):
    bomb = zipped({"conversations.zip": zipped({"conversations.json": b"\n" * 70 * 2**20})})
    assert "times its size" in (await publish(tmp_path, bomb)).reports[0]


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    return (
        {"arrayValue": {"values": [*map(typed, value)]}}
        if isinstance(value, list)
        else {"stringValue": value}
    )


def attributes(values):
    return [{"key": key, "value": typed(value)} for key, value in values.items()]


@pytest.mark.parametrize(
    ("names", "encode"),
    [
        (("resourceSpans", "scopeSpans", "spans", "startTimeUnixNano"), json.dumps),
        (("resourceLogs", "scopeLogs", "logRecords", "timeUnixNano"), list),
    ],
)
async def test_otlp_gives_the_messages_of_model_calls(tmp_path, names, encode):
    resources, scopes, records, time = names
    call = {"gen_ai.conversation.id": "c1", "user.id": "ada"} | {
        f"gen_ai.{side}.messages": encode([{"role": role, "parts": [{"type": "text", "content": text}]}])
        for side, role, text in [("input", "user", "I keep bees."), ("output", "assistant", "Nice.")]
    }
    spans = [
        {time: "1714557600000000000", "attributes": attributes(each)} for each in (call, {"db": "goats"})
    ]
    resource = {"resource": {"attributes": attributes({"tenant_id": "acme"})}, scopes: [{records: spans}]}
    found = await publish(tmp_path, json.dumps({resources: [resource]}), seal=False)
    assert (found.texts, found.reports) == (["I keep bees.", "Nice."], [])
    assert {(e.tenant_id, e.user_id, e.session_id, e.timestamp.year) for e in found.events} == {
        ("acme", "ada", "c1", 2024)
    }


SLACK_DAY = json.dumps(
    [{"type": "message", "user": "U1", "text": "goats", "ts": "1714557600.0001"}] * 97, indent=1
)
FOREIGN = jsonl([{"kind": n, "type": "note" if n % 2 else None, "body": "goats"} for n in range(300)])


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (zipped({"channels.json": "[]", "users.json": "[]", "general/2024-05-01.json": SLACK_DAY}), "Slack"),
        (SLACK_DAY, "Slack"),
        (FOREIGN, "--field role="),
        (zipped({f"{n}.jsonl": FOREIGN for n in range(3)}), "--field role="),
        (table(OWN_ROLES * 200), "--role"),
        (json.dumps({"type": "export.v1", "memories": []}), "afterword import"),
        (json.dumps({"results": [{"id": "1", "memory": "Keeps goats", "hash": "0"}]}), "afterword import"),
    ],
    ids=range(7),
)
async def test_a_file_that_cannot_be_read_gets_one_message(tmp_path, content, named):
    found = await publish(tmp_path, content, **WHO)
    [message] = found.reports
    assert named in message and "goats" not in message and found.problems


async def test_a_namespace_and_tags_come_from_columns_or_else_from_the_flags(tmp_path):
    rows = 'role,content,memory_namespace,memory_tags\nuser,one,work,"{""app"": ""web""}"\nuser,two,,\n'
    found = await publish(tmp_path, rows, namespace="home", tags={"app": "file"}, seal=False, **WHO)
    assert {each.content: (each.memory_namespace, each.memory_tags) for each in found.events} == {
        "one": ("work", {"app": "web"}),
        "two": ("home", {"app": "file"}),
    }
