"""The exports of chat products."""

import html
import io
import json
import zipfile

import pytest

from unfray.errors import InputError
from unfray.messages.marks import reasoning_of, time_of
from unfray.transcripts import loads_all
from unfray.transcripts.reading import Reader

NOON = 1_750_000_000


def read(*values):
    reader = Reader()
    return list(reader.of_text("\n".join(map(json.dumps, values)))), reader.account.left_out


def said(conversation):
    return [(message.type, message.text) for message in conversation.messages]


def tree(*messages, **more):
    nodes = {"root": {"message": None, "parent": None}}
    for at, message in enumerate(messages):
        nodes[str(at)] = {"message": message, "parent": str(at - 1) if at else "root"}
    return {"title": "Bees", "id": "c1", "mapping": nodes, **more}


def gpt(role, *parts, kind="text", recipient="all", name=None, metadata=None, **content):
    content = {"content_type": kind, **({"parts": list(parts)} if parts else content)}
    author = {"role": role, "name": name}
    return {"author": author, "content": content, "recipient": recipient, "create_time": NOON, "metadata": metadata}


def test_chatgpt():
    picture, spoken = {"content_type": "image_asset_pointer"}, {"content_type": "audio_transcription", "text": "数一数"}
    chat = tree(
        gpt("system", ""),
        gpt("user", kind="user_editable_context", user_profile="I keep bees.", user_instructions="Be brief."),
        gpt("user", picture, spoken, kind="multimodal_text", metadata={"attachments": [{"name": "hives.csv"}]}),
        gpt("assistant", kind="thoughts", thoughts=[{"summary": "Plan", "content": "Count them."}]),
        gpt("assistant", kind="code", recipient="python", text="len(hives)"),
        gpt("tool", kind="execution_output", name="python", text="7"),
        gpt("assistant", kind="reasoning_recap", content="Thought for 3s"),
        gpt("assistant", "Seven.\ue200cite\ue202turn0search1\ue201"),
        gpt("assistant", kind="hologram", script="Words in a new place"),
        current_node="8",
    )
    chat["mapping"]["later"] = {"message": gpt("assistant", "Eight.") | {"create_time": NOON + 9}, "parent": "2"}
    (found,), left_out = read([chat])
    assert said(found) == [
        ("system", "I keep bees.\n\nBe brief."),
        ("human", "[image]\n\n数一数\n\n[file: hives.csv]"),
        ("ai", ""),
        ("tool", "7"),
        ("ai", "Seven."),
    ]
    asked, result = found.messages[2:4]
    assert (reasoning_of(asked), asked.tool_calls[0]["args"]) == ("Count them.", {"input": "len(hives)"})
    assert (result.tool_call_id, found.title, time_of(result).timestamp()) == (asked.tool_calls[0]["id"], "Bees", NOON)
    assert ("the key 'message.content.script'" in left_out, len(left_out)) == (True, 4)


def test_deepseek_takes_the_branch_of_the_latest_message():
    def message(second, **fragments):
        parts = [{"type": kind, "content": text} for kind, text in fragments.items()]
        return {"inserted_at": f"2025-03-14T09:30:0{second}+08:00", "fragments": parts}

    chat = tree(message(1, REQUEST="问"), message(5, THINK="想", SEARCH="A page about it", RESPONSE="新答"))
    chat["mapping"]["old"] = {"message": message(2, RESPONSE="旧答"), "parent": "0"}
    (found,), left_out = read([chat])
    assert (said(found), reasoning_of(found.messages[1])) == ([("human", "问"), ("ai", "新答")], "想")
    assert "the key 'fragments.SEARCH.content'" in left_out


def test_claude():
    def message(uuid, parent, sender, second, *blocks, **more):
        time = f"2025-03-14T09:30:0{second}Z"
        return {
            "uuid": uuid,
            "parent_message_uuid": parent,
            "sender": sender,
            "created_at": time,
            "content": blocks,
        } | more

    file = {"attachments": [{"file_name": "a.txt", "extracted_content": "Inside"}], "files": [{"file_name": "b.png"}]}
    blocks = [
        {"type": "thinking", "thinking": "Hm"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "name": "artifacts", "input": {"content": "A poem"}},
        {"type": "tool_result", "name": "artifacts", "content": [{"type": "text", "text": "OK"}]},
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "done."},
    ]
    messages = [
        message("q", "0000", "human", 1, text="Read this", **file),
        message("new", "q", "assistant", 3, *blocks),
        message("old", "q", "assistant", 2, text="Regenerated away"),
    ]
    (found,), left_out = read([{"uuid": "c", "name": "Poem", "chat_messages": messages}, {"chat_messages": []}])
    question = "Read this\n\n[a.txt]\nInside\n\n[file: b.png]"
    assert said(found) == [("human", question), ("ai", "Looking."), ("tool", "OK"), ("ai", "It is done.")]
    assert (reasoning_of(found.messages[1]), found.messages[1].tool_calls[0]["args"]) == ("Hm", {"content": "A poem"})
    assert left_out["an empty conversation"] == 1


CALL = f'id="c" name="add" arguments="{html.escape(json.dumps(json.dumps({"a": 1})))}" result="&quot;2&quot;"'
DETAILS = (
    '<details type="reasoning" done="true">\n<summary>Thought</summary>\n&gt; 1 &lt; 2\n</details>\n'
    f'<details type="tool_calls" done="true" {CALL}>\n<summary>Tool</summary>\n</details>\nTwo. <details>Mine</details>'
)
OUTPUT = [
    {"type": "reasoning", "content": [{"type": "output_text", "text": "1 < 2"}]},
    {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 1}'},
    {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "2"}]},
    {"type": "message", "content": [{"type": "output_text", "text": "Two. <details>Mine</details>"}]},
]


@pytest.mark.parametrize("answer", [{"content": DETAILS}, {"content": "", "output": OUTPUT}])
def test_open_webui(answer):
    image = {"type": "image", "url": "data:image/png;base64,iVBORw0KGgo="}
    nodes = {
        "q": {"role": "user", "content": "Add", "files": [image], "timestamp": NOON},
        "a": {"role": "assistant", "parentId": "q", **answer},
    }
    (found,), left_out = read([{"id": "c", "title": "Sum", "chat": {"history": {"currentId": "a", "messages": nodes}}}])
    assert said(found) == [("human", "Add"), ("ai", ""), ("tool", "2"), ("ai", "Two. <details>Mine</details>")]
    question, asked, *_ = found.messages
    assert (reasoning_of(asked), asked.tool_calls[0]["args"], left_out) == ("1 < 2", {"a": 1}, {})
    assert question.content[1]["image_url"]["url"] == image["url"]


def test_sillytavern():
    rows = [
        {"name": "Mei", "is_user": True, "is_system": True, "mes": "Hidden", "send_date": "2025-3-4 @09h 05m 01s 20ms"},
        {"name": "Note", "is_system": True, "mes": "A comment", "extra": {"type": "comment"}},
        {
            "name": "Cat",
            "mes": "喵",
            "swipes": ["汪", "喵"],
            "send_date": "March 4, 2025 9:06pm",
            "extra": {"reasoning": "r"},
        },
    ]
    (found,), left_out = read({"user_name": "unused", "chat_metadata": {"note_prompt": "Stay a cat"}}, *rows)
    assert [(m.name, m.text, time_of(m).hour) for m in found.messages] == [("Mei", "Hidden", 9), ("Cat", "喵", 21)]
    assert (found.title, reasoning_of(found.messages[1]), len(left_out)) == ("Cat", "r", 3)


def test_one_damaged_conversation_is_reported_and_the_others_are_read():
    circle = tree(gpt("user", "Round"), current_node="0")
    circle["mapping"]["root"]["parent"] = "0"
    found, left_out = read([tree({"content": {}}), circle])
    assert ([said(each) for each in found], list(left_out)) == (
        [[("human", "Round")]],
        ["the conversation 'Bees' on line 1: The key 'author' is missing."],
    )


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in files.items():
            archive.writestr(name, json.dumps(value))
    return data.getvalue()


def test_a_zip_is_read_in_all_its_parts_and_its_other_files_are_named(caplog):
    parts = {f"export/conversations-00{at}.json": [tree(gpt("user", str(at)))] for at in (1, 0)}
    found = loads_all(zipped(parts | {"export/memories.json": "I keep bees", "__MACOSX/._conversations.json": 0}))
    assert ([each[0].text for each in found], "the file memories.json" in caplog.text) == (["0", "1"], True)


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (zipped({"inner.zip": 0}), "Unpack it, and import inner.zip"),
        (zipped({"[Content_Types].xml": 0}), "workbook"),
        (zipped({"a.json": [{"role": "cook"}]}), "In 'a.json': Line 1"),
        (zipped({"conversations.json": []})[:-30], "cut off"),
    ],
)
def test_a_zip_that_cannot_be_read_says_why(data, error):
    with pytest.raises(InputError, match=error):
        loads_all(data)


def test_a_zip_past_the_limit_is_refused_before_it_is_unpacked(monkeypatch):
    data = zipped({"conversations.json": " " * 2000})
    monkeypatch.setattr("unfray.transcripts.archives.MAX_UNPACKED", 1000)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(InputError, match="past the limit"):
        loads_all(data)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ('See \ue200entity\ue202["city","杭州","China"]\ue201.', "See 杭州."),
        ("\ue203Bees\ue204 fly.\ue200i\ue202turn0image1\ue202turn0image2\ue201", "Bees fly."),
        ("\ue200video\ue202A hive\ue202turn0search1\ue201", "[video: A hive turn0search1]"),
        ("<think>x</think> is how it looks", "<think>x</think> is how it looks"),
    ],
)
def test_a_chatgpt_answer_keeps_the_words_that_its_page_showed(given, shown):
    (found,), _ = read([tree(gpt("assistant", given))])
    assert said(found) == [("ai", shown)]


def test_chatgpts_other_forms_of_reasoning():
    thoughts = [gpt("assistant", "One") | {"channel": "analysis"}, gpt("assistant", kind="thoughts", thoughts="Two")]
    (found,), _ = read([tree(*thoughts, gpt("assistant") | {"content": None}, gpt("assistant", "Yes"))])
    assert (said(found), reasoning_of(found.messages[0])) == ([("ai", "Yes")], "One\n\nTwo")


@pytest.mark.parametrize("block", [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": ""}])
def test_claudes_text_is_read_where_its_blocks_lack_it(block):
    (found,), _ = read([{"chat_messages": [{"sender": "assistant", "text": "Yes", "content": [block]}]}])
    assert said(found) == [("ai", "Yes")]


def webui(**answer):
    return [{"chat": {"messages": [{"role": "assistant", **answer}]}}]


@pytest.mark.parametrize("text", [f"```html\n{DETAILS}\n```", 'Write `<details type="reasoning">` first.'])
def test_open_webui_leaves_details_that_an_answer_quotes(text):
    (found,), _ = read(webui(content=text))
    assert said(found) == [("ai", text)]


def test_open_webui_reports_an_answer_that_it_has_in_two_wordings():
    assert [len(read(webui(content=text, output=OUTPUT))[1]) for text in (DETAILS, "Three.")] == [0, 1]


def test_sillytavern_keeps_the_text_of_attached_files():
    files = [{"name": "a.txt", "text": "Inside"}, {"name": "b.pdf"}]
    (found,), left_out = read({"name": "Mei", "is_user": True, "mes": "Read", "extra": {"files": files}})
    assert (said(found), len(left_out)) == ([("human", "Read\n\n[a.txt]\nInside\n\n[file: b.pdf]")], 1)
