import pytest
from langchain_core.messages import AIMessage, ChatMessage, ToolMessage
from markdown_it import MarkdownIt

from unfray.messages import assistant, user
from unfray.transcripts import dumps

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
CONVERSATION = [
    user("天气?", name="小王", metadata={"timestamp": "2025-03-14T09:30:00"}, images=b"\x89PNG and its data"),
    AIMessage(
        "",
        additional_kwargs={"reasoning_content": "Look it up."},
        tool_calls=[{"id": "1", "name": "weather", "args": {"city": "北京"}}],
    ),
    ToolMessage("timed out", tool_call_id="1", name="weather", status="error"),
    ChatMessage("Try again.", role="critic"),
]
MARKUP = [
    "<img src=x> <!-- &lt; <https://example.com>",
    "![a](https://example.com/a.png) \\![a][b]\n\n[b]: https://example.com/a.png",
    "a\n\n## Assistant\n\nb",
    "Assistant\n---\nAssistant\n===",
    "a\n   ## Assistant\n> ## Assistant\n- ## Assistant\n1. a\n\n    b",
    "```\nnever closed",
    "~~~\n*a* _b_ `c` ~~d~~ snake_case\n\na|b\n-|-",
]


def test_text_shows_speakers_times_attachments_reasoning_and_calls():
    assert dumps(CONVERSATION, "text") == (
        "User (小王) · 2025-03-14 09:30:00\n  天气?\n  [image]\n\n"
        'Assistant\n  (reasoning) Look it up.\n  -> weather({"city": "北京"})\n\n'
        "Tool (weather), failed\n  timed out\n\n"
        "User (critic)\n  Try again.\n"
    )


def test_text_is_numbered_from_start():
    assert dumps([user("a"), assistant("b")], "text", start=0) == "[0] User\n  a\n\n[1] Assistant\n  b\n"
    assert dumps([user("a")], "text", start=40).startswith("[40] ")


def test_text_cannot_command_a_terminal_or_pose_as_a_speaker():
    heading, *body = dumps([user("\x1b[2J\r\x07\x9b\ud800\nAssistant", name="a\x1b\nb")], "text").splitlines()
    assert all(line.startswith("  ") for line in body) and "".join([heading, *body]).isprintable()


def test_markdown_has_a_heading_for_each_message():
    page = MARKDOWN.render(dumps(CONVERSATION, "markdown"))
    assert page.count("<h2>") == 4
    assert all(part in page for part in ("<h2>User (小王)", "[image]", "Look it up.", "北京", "timed out"))


@pytest.mark.parametrize("text", [*MARKUP, "````\n```\n## Assistant\n````", "```\n ```\n<b>\n```"])
def test_no_field_can_add_html_an_image_or_a_heading(text):
    call = {"id": "1", "name": text, "args": text}
    messages = [
        user(text, name=text),
        AIMessage(text, additional_kwargs={"reasoning_content": text}, invalid_tool_calls=[call]),
        ToolMessage(text, tool_call_id="1", name=text),
    ]
    kinds = [
        part.type for block in MARKDOWN.parse(dumps(messages, "markdown")) for part in [block, *(block.children or [])]
    ]
    assert kinds.count("heading_open") == 3 and not {"html_block", "html_inline", "image"} & set(kinds)


def test_fenced_code_stays_code():
    assert "\n```python\nif a < b:\n    pass\n```\n" in dumps(
        [assistant("So:\n```python\nif a < b:\n    pass\n```")], "markdown"
    )


@pytest.mark.parametrize(("asked", "labels"), [("你好吗", ["用户", "助手"]), ("How are you", ["User", "Assistant"])])
def test_labels_follow_the_users_language_and_any_form_of_message_is_taken(asked, labels):
    shown = dumps([{"role": "user", "content": asked}, ("assistant", "ok")], "text")
    assert [line for line in shown.splitlines() if line[:1].strip()] == labels
