import io
import json
import time

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, AIMessageChunk, ChatMessage, HumanMessage, ToolMessage, messages_to_dict

from unfray import ThreadStore, create_agent
from unfray.errors import InputError
from unfray.messages import metadata_of
from unfray.testing import FakeProvider
from unfray.transcripts import dumps, loads, loads_all
from unfray.transcripts.reading import Reader

CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "北京"}'}}
OPENAI = [
    {"role": "user", "content": "北京的天气如何?\n谢谢😀"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "晴; 25°C"},
]
MESSAGES = [
    HumanMessage("北京的天气如何?\n谢谢😀", id=None),
    AIMessage("", tool_calls=[{"id": "c1", "name": "weather", "args": {"city": "北京"}}], id=None),
    ToolMessage("晴; 25°C", tool_call_id="c1", id=None),
]


def load(value):
    return loads(json.dumps(value))


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def turns(*pairs):
    return {"conversations": [{"from": speaker, "value": value} for speaker, value in pairs]}


def call(name):
    return json.dumps({"name": name, "arguments": {}})


@pytest.mark.parametrize(
    "text",
    [
        lines(OPENAI),
        lines({"model": "m", "messages": OPENAI}),
        lines(*OPENAI),
        lines(messages_to_dict(MESSAGES)),
        lines([dumpd(message) for message in MESSAGES]),
        lines([message.model_dump() for message in MESSAGES]),
    ],
    ids=["list", "request", "lines", "messages_to_dict", "dumpd", "model_dump"],
)
def test_openai_and_langchain_messages_are_recognised(text):
    assert loads(text) == MESSAGES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("format", ["json", "csv", "openai", "sharegpt"])
def test_encodings_line_ends_and_blank_lines_change_nothing(format, ending, encoding):
    clean = dumps(MESSAGES, format).removeprefix("\ufeff")
    assert loads(f"\n{clean}\n\n".replace("\n", ending).encode(encoding)) == loads(clean)


def test_keys_and_roles_may_have_any_case():
    shouted = {"ID": "c1", "Function": {"Name": "weather", "Arguments": {"city": "北京"}}}
    records = [
        {"Role": "USER", "Content": OPENAI[0]["content"]},
        {"ROLE": "Assistant", "toolCalls": [shouted]},
        {"role": " Tool ", "Tool_Call_ID": "c1", "CONTENT": "晴; 25°C"},
    ]
    assert load({"Messages": records}) == MESSAGES


def test_an_export_of_class_names_and_contents_is_recognised():
    names = ["SystemMessage", "HumanMessage", "AIMessage", "ToolMessage", "FunctionMessage", "ChatMessage"]
    found = load({"messages": [{"type": name, "content": "好", "metadata": {"n": 1}} for name in names]})
    assert [type(message).__name__ for message in found] == names
    assert all((message.content, message.id, metadata_of(message)) == ("好", None, {"n": 1}) for message in found)


def test_chunks_and_chat_messages_of_langchain_are_read():
    chunk, chat = load(messages_to_dict([AIMessageChunk("a", id=None), ChatMessage("b", role="critic", id=None)]))
    assert (chunk, chat.role) == (AIMessage("a", id=None), "critic")


def test_camel_messages_keep_their_speaker_and_metadata():
    asked, judged = load(
        [
            {"role_name": "Ann", "role_type": "USER", "mood": "calm", "content": "Hi"},
            {"role_name": "Bo", "role_type": "CRITIC", "meta_dict": {"n": 1}, "image_list": ["AA"], "content": "No"},
        ]
    )
    assert asked == HumanMessage("Hi", name="Ann", metadata={"mood": "calm"}, id=None)
    assert (judged.type, metadata_of(judged)) == ("ai", {"n": 1, "image_list": ["AA"]})


def test_camel_memory_records_keep_their_role_and_tool_calls():
    base = {"role_name": "Bo", "role_type": {"__enum__": "RoleType.ASSISTANT"}, "content": ""}
    records = {
        "system": {"content": "Be brief."},
        "assistant": {"func_name": "add", "args": {"a": 1}},
        "function": {"func_name": "add", "result": {"sum": 1}},
    }
    rules, asked, result = load([{"role_at_backend": role, "message": base | own} for role, own in records.items()])
    assert (rules.type, result.content, result.tool_call_id) == ("system", '{"sum": 1}', asked.tool_calls[0]["id"])


def test_sharegpt_calls_get_unique_ids_that_their_results_name():
    found = load(
        turns(
            ("function_call", call("unanswered")),
            ("human", "Again"),
            ("function_call", f"[{call('a')}, {call('b')}]"),
            ("function_call", call("c")),
            *[("observation", name) for name in "abc"],
        )
    )
    names = {call["id"]: call["name"] for message in found if message.type == "ai" for call in message.tool_calls}
    assert len(names) == 4
    assert [(names[result.tool_call_id], result.content) for result in found[-3:]] == [(name, name) for name in "abc"]
    assert {message.id for message in found} == {None}


def test_a_sharegpt_call_that_is_not_json_is_kept():
    asked, result = load(turns(("function_call", "add(1, 2)"), ("observation", "3")))
    assert [(call["args"], call["id"]) for call in asked.invalid_tool_calls] == [("add(1, 2)", result.tool_call_id)]


def test_a_system_prompt_beside_the_turns_comes_first():
    assert [message.content for message in load(turns(("human", "Hi")) | {"system": "Rule"})] == ["Rule", "Hi"]


def test_an_old_function_call_becomes_a_tool_call():
    asked, result = load(
        [
            {"role": "assistant", "content": None, "function_call": CALL["function"]},
            {"role": "function", "name": "weather", "content": {"sky": "晴"}},
        ]
    )
    assert result == ToolMessage('{"sky": "晴"}', name="weather", tool_call_id=asked.tool_calls[0]["id"], id=None)


def test_a_refusal_becomes_text():
    assert load([{"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}])[0].text == "No."


def test_a_repeated_id_does_not_make_one_message_replace_another():
    assert [message.id for message in load([{"role": "user", "content": t, "id": "1"} for t in "ab"])] == ["1", None]


@pytest.mark.parametrize("text", [lines(OPENAI, OPENAI), lines([OPENAI] * 2), lines(*[{"messages": OPENAI}] * 2)])
def test_several_conversations_need_loads_all(text):
    assert loads_all(text) == [MESSAGES, MESSAGES]
    with pytest.raises(InputError, match=r"2 conversations.*loads_all"):
        loads(text)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (" \n", "is empty"),
        ("Dear diary", "Line 1: This is neither JSON nor a CSV"),
        (b"PK\x03\x04", "workbook"),
        (lines(OPENAI) + '[{"role": "us', "Line 2: .* cut off"),
        ('[\n{"role": "user", "content": "a"},\n]', "Line [23]: .* comma"),
        ("// mine\n[]", "Line 1: .* no comments"),
        ("```json\n[]\n```", "Line 1: .* fence"),
        ("[{'role': 'user'}]", "Line 1: .* double quotes"),
        (json.dumps([OPENAI[0], {"role": "narrator", "content": "{["}], indent=1), "Line 6: The role 'narrator'"),
        (lines(OPENAI, [OPENAI[0], {"role": "user"}]), "Line 2: .* no 'content'.*Message 2"),
        (lines(OPENAI, OPENAI[0]), "Line 2: This stands among whole conversations"),
        (lines(OPENAI[0], {"messages": OPENAI}), "Line 2: A message needs a 'role'"),
        (lines(OPENAI, {"messages": ["Hi"]}), "Line 2: Message 1 is 'Hi'"),
        (lines({"messages": [], "conversations": []}), "Line 1: Both"),
        ('\n{"role": "user", "content": "a", "content": "b"}', "Line 2: 'content' is given twice"),
        (lines({"role": "user", "content": "a", "Content": "b"}), "Line 1: 'content' is given twice"),
        (lines({"role": "user", "type": "ai", "content": "a"}), "Line 1: .* disagree"),
        (lines({"role": "user", "content": [{"type": "text", "text": 1}]}), "Line 1: The 'content' must be"),
        (lines({"role": "user", "content": [{"type": "image", "base64": "x"}]}), "Line 1: An attachment"),
    ],
)
def test_a_broken_or_ambiguous_file_names_the_line_and_the_cause(text, error):
    with pytest.raises(InputError, match=error):
        loads_all(text)


def test_a_damaged_character_is_not_misread_in_silence(caplog):
    data = lines(*OPENAI).encode().replace("晴".encode(), b"\xe6\x99")
    loads_all(data)
    assert "The text was read as cp1252" in caplog.text
    with pytest.raises(InputError, match="Line 3: A character is damaged"):
        list(Reader("utf-8").read(io.BytesIO(data)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytes(200_000_001),
        lambda: "[" * 5_000_000,
        lambda: lines(turns(("function_call", "[" * 100_000))),
        lambda: lines({"role": "ai", "tool_calls": [{"name": "f", "arguments": '{"a":' * 200 + "1" + "}" * 200}]}),
    ],
)
def test_a_file_past_a_limit_is_refused_quickly(make):
    data, began = make(), time.process_time()
    with pytest.raises(InputError, match=r"limit of (200 MB|100 levels)"):
        loads(data)
    assert time.process_time() - began < 1


def test_an_untidy_conversation_goes_on_with_a_legal_request():
    store = ThreadStore(":memory:")
    store.append("t", load(turns(("gpt", "Hi"), ("observation", "stray"), ("function_call", call("a.b")))))
    with FakeProvider(["ok"]) as provider:
        agent = create_agent(provider.model(), checkpointer=store)
        agent.invoke({"messages": [("user", "And?")]}, {"configurable": {"thread_id": "t"}})
    assert not provider.refused and "stray" in str(provider.requests)
