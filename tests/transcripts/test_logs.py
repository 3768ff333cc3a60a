"""Logs of providers' APIs, training data, and the rule that nothing is dropped in silence."""

import io
import json

import pytest

from unfray.errors import InputError
from unfray.messages.convert import to_openai
from unfray.messages.marks import calls_of, reasoning_of, time_of
from unfray.transcripts import loads_all
from unfray.transcripts.reading import Reader

Q, A = {"role": "user", "content": "问"}, {"role": "assistant", "content": "答"}
GEMINI_A = {"role": "model", "parts": [{"text": "答"}]}
OUTPUT = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "答"}]}]


def read(*values):
    reader = Reader()
    found = reader.of_text("\n".join(map(json.dumps, values)))
    return [conversation.messages for conversation in found], " ".join(reader.account.left_out)


@pytest.mark.parametrize(
    "record",
    [
        {"request": {"model": "m", "messages": [Q]}, "response": {"choices": [{"message": A}]}},
        {"body": {"messages": [Q]}, "response": {"body": {"choices": [{"message": A}]}}},
        {"request": {"messages": [Q]}, "response": {"type": "message", **A, "content": [{"text": "答"}]}},
        {"request": {"contents": "问"}, "response": {"candidates": [{"content": GEMINI_A}]}},
        {"contents": [{"parts": [{"text": "问"}]}, GEMINI_A]},
        {"model": "m", "input": "问", "output": OUTPUT},
        {"input": [Q], "output": OUTPUT},
        {"instruction": "问", "input": "", "output": "答"},
        {"Prompt": "问", "Completion": "答"},
        {"query": "问", "response": "答", "history": []},
        {"messages": [Q], "answer": "答"},
        {"params": {"messages": [Q]}, "response": {"message": A}},
        {"messages": [Q], "response": {"content": "答"}},
        {"messages": [Q], "choices": [{"text": "答", "finish_reason": "stop"}]},
        {"contents": {"parts": [{"text": "问"}]}, "candidates": [{"content": GEMINI_A}]},
        {"contents": ["问"], "candidates": [{"content": GEMINI_A}]},
        {"Contents": [{"Role": "User", "Parts": [{"Text": "问"}]}, {"Role": "Model", "Parts": [{"Text": "答"}]}]},
        {"history": [Q, A]},
        {"messages": [Q, A], "mapping": {"a": 1}, "contents": [1]},
        {"messages": [Q, {**A, "content": None, "refusal": "答"}]},
        {"messages": [Q, {**A, "content": None, "audio": {"transcript": "答"}}]},
        {"prompt": [Q], "completion": [A], "label": True},
        {"messages": [Q, {**A, "content": "<think>\n\n</think>\n\n答"}]},
    ],
)
def test_an_answer_beside_its_prompt_is_read(record):
    (found,), left_out = read(record)
    assert ([(message.type, message.text) for message in found], left_out) == ([("human", "问"), ("ai", "答")], "")


@pytest.mark.parametrize(
    "record",
    [
        {
            "conversations": [{"from": "human", "value": "问"}],
            "chosen": {"from": "gpt", "value": "答"},
            "rejected": {"value": "错"},
        },
        {"question": "问", "chosen": "答", "rejected": "错"},
        {"prompt": "问", "chosen": [Q, A], "rejected": [Q, "错"], "messages": [Q, A]},
        {"prompt": [Q], "chosen": [A], "rejected": ["错"]},
        {"chosen": "\n\nHuman: 问\n\nAssistant: 答", "rejected": "\n\nHuman: 问\n\nAssistant: 错"},
        {"prompt": "\n\nHuman: 问\n\nAssistant:", "chosen": "答", "rejected": "错"},
        {"messages": [Q, A], "chosen": "答", "rejected": "错"},
        {"input": {"messages": [Q]}, "preferred_output": [A], "non_preferred_output": ["错"]},
    ],
)
def test_preference_data_keeps_what_was_chosen(record):
    (found,), left_out = read(record)
    assert ([message.text for message in found], left_out) == (["问", "答"], "the 'rejected' answer of a pair")


def test_an_answer_that_is_labelled_bad_is_left_out():
    (found,), left_out = read({"messages": [Q, A], "label": False})
    assert (len(found), "bad" in left_out) == (1, True)


ROUNDS = {
    "anthropic": [
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "想"}]
            + [{"type": "tool_use", "id": n, "name": n, "input": {"x": 1}} for n in "ab"],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": n, "content": n} for n in "ba"]},
    ],
    "gemini": [
        {
            "role": "model",
            "parts": [{"text": "想", "thought": True}]
            + [{"functionCall": {"name": n, "args": {"x": 1}}} for n in "ab"],
        },
        {"role": "user", "parts": [{"function_response": {"name": n, "response": n}} for n in "ba"]},
    ],
    "responses": [
        {"type": "reasoning", "summary": [{"text": "想"}]},
        *({"type": "function_call", "call_id": n, "name": n, "arguments": '{"x": 1}'} for n in "ab"),
        *({"type": "function_call_output", "call_id": n, "output": n} for n in "ba"),
    ],
}


@pytest.mark.parametrize("api", ROUNDS)
def test_a_round_of_two_calls(api):
    ((_, asked, *results, _),), left_out = read([Q, *ROUNDS[api], A])
    names = {call["id"]: call["name"] for call in calls_of(asked) if call["args"] == {"x": 1}}
    assert [(names[result.tool_call_id], result.text.strip('"')) for result in results] == [("b", "b"), ("a", "a")]
    assert (asked.content, reasoning_of(asked), left_out) == ("", "想", "")


@pytest.mark.parametrize(
    "message",
    [
        {**Q, "content": [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}]},
        {"parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]},
        {**Q, "content": [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]},
    ],
)
def test_an_image_is_kept(message):
    ((found,),), _ = read([message])
    assert to_openai(found)["content"] == [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]


def test_rows_are_parted_by_their_session_and_keep_their_times():
    rows = [
        {"sessionId": 1, "created_at": 1_750_000_000_000, **Q},
        {"sessionId": 2, "message": Q},
        {"sessionId": 1, **A},
    ]
    (first, second), left_out = read(*rows)
    assert ([m.text for m in first], len(second), time_of(first[0]).year, left_out) == (["问", "答"], 1, 2025, "")


def test_ai_society_is_read_in_the_order_of_its_numbers():
    roles = ("ASSISTANT", "USER")
    messages = {f"message_{n}": {"role_type": roles[n % 2], "role": "assistant", "content": str(n)} for n in (10, 2, 1)}
    (found,), _ = read({"specified_task": "Task", **messages})
    assert [(m.type, m.text) for m in found] == [("system", "Task"), ("human", "1"), ("ai", "2"), ("ai", "10")]


@pytest.mark.parametrize(
    ("record", "name"),
    [
        ({"messages": [Q], "final_reply": "Paris"}, "final_reply"),
        ({"messages": [Q, A], "answer": "另一个答案"}, "answer"),
        ({"messages": [Q], "extra": {"turns": [{"said": "Hello there"}]}}, "extra.turns.said"),
        ({"messages": [Q, {**A, "content": "", "reply_text": "The real one"}]}, "reply_text"),
        ({"messages": [Q, {**A, "content": [{"type": "poem", "lines": ["Two words"]}]}]}, "poem"),
        ({"instruction": "问", "output": "答", "rationale": "Because of this"}, "rationale"),
        ({"contents": [{"parts": [{"executableCode": {"code": "print(1 + 1)"}}]}]}, "executableCode"),
        ({"input": [Q, {"type": "web_search_call"}]}, "web_search_call"),
        ({"messages": [Q, {**A, "content": [{"type": "redacted_thinking", "data": "x"}]}]}, "redacted_thinking"),
        ({"messages": [Q], "choices": [{"message": A}, {"message": A}]}, "choices"),
        ({"messages": [Q], "response": {"choices": [{"message": A, "aside": "Two words"}]}}, "aside"),
        ({"messages": [Q], "response": {"choices": [{"message": A}], "aside": "Two words"}}, "aside"),
        ({"messages": [Q], "response": {"error": {"message": "Too many requests"}}}, "response"),
        ({"messages": [Q, A], "reason": "他说得对"}, "reason"),
        ({"messages": [Q, A], "update": "It rained"}, "update"),
        ({"messages": [Q, A], "children": [{"text": "A reply"}]}, "children"),
        ({"messages": [Q, A], "status": "很长的一句话" * 5}, "status"),
        ({"messages": [Q, A], "code": "print(a_b)"}, "code"),
        ({"messages": [Q, A], "system": {"persona": "A cook"}}, "system.persona"),
        ({"messages": [Q, A], "chosen": "别的"}, "chosen"),
        ({"messages": [Q, {**A, "refusal": "Not the rest"}]}, "refusal"),
        ({"messages": [{**Q, "content": [{"type": "poem", "lines": ["Two words"]}]}]}, "poem.lines"),
        ({"messages": [{"type": "human", "data": {"content": "问"}, "aside": "Two words"}]}, "aside"),
        ({"title": "All my chats", "conversations": [{"messages": [Q]}]}, "title"),
        ({"request": {"messages": [Q], "system": "Be brief"}, "system": "Linux"}, "system (beside the request)"),
        ({"messages": [Q], "link": "https://a.example/" + "a" * 200 + " and words"}, "link"),
        ({"messages": [{**Q, "time": "1/2/2025"}]}, "a time"),
        ({"messages": [{**A, "content": [{"type": "thinking", "thinking": "想", "note": "A note"}]}]}, "thinking.note"),
    ],
)
def test_text_that_is_not_understood_is_reported_by_name(record, name, caplog):
    loads_all(json.dumps(record))
    assert name in caplog.text


def test_a_column_that_is_not_understood_is_reported(caplog):
    loads_all("role,content,reply,row_id\nuser,问,答,7\n")
    assert ("'reply'" in caplog.text, "row_id" in caplog.text) == (True, False)


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr("unfray.transcripts.reading.STREAMED_FROM", 40)
    monkeypatch.setattr("unfray.transcripts.streaming._PIECE", 37)
    return lambda text, encoding="utf-8": [c.messages for c in Reader(encoding).read(io.BytesIO(text.encode(encoding)))]


ROWS = [{"messages": [Q, {**A, "content": f'"[{n}]" \\ 😀' * n, "n": [1.5e3, None, True]}]} for n in range(1, 9)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2, ensure_ascii=False),
        "\r\n".join(map(json.dumps, ROWS)),
        json.dumps([Q, A] * 9),
    ],
)
def test_a_large_file_is_read_piece_by_piece_with_the_same_result(streamed, text, encoding):
    assert streamed(text, encoding) == loads_all(text)


@pytest.mark.parametrize(
    ("damage", "error"),
    [
        (lambda text: text[:-30], "Line 9: .* cut off"),
        (lambda text: text[:-1], "cut off"),
        (lambda text: text.replace("]},\n", "]}\n", 1), "Line 3: .* comma"),
        (lambda text: text.replace("[3]", "\t"), "Line 4: The JSON is broken"),
        (lambda text: text + "[]", "More follows"),
    ],
)
def test_a_large_file_that_is_broken_names_the_line(streamed, damage, error):
    with pytest.raises(InputError, match=error):
        streamed(damage("[\n" + ",\n".join(map(json.dumps, ROWS)) + "]"))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"instruction": "总结", "question": "问", "output": "答"}, ["总结\n问", "答"]),
        (
            {"instruction": "Sort", "input": [2, 1], "output": {"sorted": [1, 2]}},
            ["Sort\n[2, 1]", '{"sorted": [1, 2]}'],
        ),
        ({"prompt": [{"role": "system", "content": "规"}, Q], "chosen": [Q, A]}, ["规", "问", "答"]),
        ({"instructions": [{"role": "developer", "content": "规"}], "input": [Q]}, ["规", "问"]),
        ({"contents": "问", "candidates": [{"content": {"role": "model"}, "finishReason": "SAFETY"}]}, ["问"]),
        ({"input": [Q, {"type": "compaction", "encrypted_content": "x"}, A]}, ["问", "答"]),
        ([{"type": "human", "data": {"content": "问"}, "output": []}], ["问"]),
        ([Q, {**A, "content": "<b>Tags</b> such as <think>x</think>"}], ["问", "<b>Tags</b> such as <think>x</think>"]),
    ],
)
def test_each_part_of_a_row_has_its_place(record, expected):
    (found,), _ = read(record)
    assert [message.text for message in found] == expected


def test_anthropics_documents_and_search_results_keep_their_text():
    blocks = [
        {
            "type": "document",
            "title": "茶经",
            "context": "Old",
            "source": {"type": "content", "content": [{"text": "南"}]},
        },
        {"Type": "search_result", "source": "https://a.example/b", "title": "Tea", "Content": [{"Text": "Leaf"}]},
    ]
    ((found,),), left_out = read([{**Q, "content": blocks, "id": "m1"}])
    assert (found.text, found.id, left_out) == ("[茶经]\nOld\n南\n\n[Tea]\nLeaf", "m1", "")


@pytest.mark.parametrize(
    "answer",
    [{**A, "thinking": "想"}, {"role": "assistant", "parts": [{"type": "reasoning", "text": "想"}, {"text": "答"}]}],
)
def test_reasoning_beside_an_answer_is_kept_apart(answer):
    ((_, found),), left_out = read([Q, answer])
    assert (found.text, reasoning_of(found), left_out) == ("答", "想", "")


def test_reasoning_goes_with_the_reply_that_follows_it():
    ((_, first, second),), _ = read([Q, A, {"type": "reasoning", "summary": [{"text": "想"}]}, A])
    assert (reasoning_of(first) or "", reasoning_of(second)) == ("", "想")


@pytest.mark.parametrize(
    "rows",
    [
        [{"question": "问", "answer": "答"}] * 2,
        [{"role": m["role"], "text": m["content"]} for m in (Q, A, Q, A)],
        [{"sender": m["role"], "message": m["content"]} for m in (Q, A, Q, A)],
        [{**m, "time": f"2025-03-0{day}"} for m, day in zip((A, Q, A, Q), "2211", strict=True)],
        [{"message": json.dumps({"type": m["role"], "data": {"content": m["content"]}})} for m in (Q, A, Q, A)],
    ],
)
def test_the_rows_of_a_session_are_one_conversation_in_any_form(rows):
    (found,), left_out = read(*({"session_id": "s", **row} for row in rows))
    assert ([(m.type, m.text) for m in found], left_out) == ([("human", "问"), ("ai", "答")] * 2, "")
