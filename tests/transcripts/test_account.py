"""Nothing is dropped in silence: words in a new key are reported, wherever in a file that key stands."""

import copy
import json

import pytest

from unfray.transcripts.reading import Reader


def chatgpt(*contents):
    messages = [{"author": {"role": "assistant"}, "content": content, "metadata": {}} for content in contents]
    return {"mapping": {str(at): {"message": each, "parent": str(at - 1)} for at, each in enumerate(messages)}}


def claude(*messages):
    return {"chat_messages": [{"sender": "human", **message} for message in messages]}


Q = {"role": "user", "content": "问"}
FILES = {
    "chatgpt": chatgpt(
        {"content_type": "thoughts", "thoughts": [{"content": "想"}]},
        {"content_type": "reasoning_recap", "content": "Thought for 3s"},
        {"parts": [{"text": "答"}]},
    ),
    "deepseek": {"mapping": {"1": {"message": {"files": [{}], "fragments": [{"type": "REQUEST", "content": "问"}]}}}},
    "claude": claude({"content": [{"type": "text", "text": "问"}], "attachments": [{"extracted_content": "文"}]}),
    "open webui": {"chat": {"params": {}, "history": {"messages": {"1": Q}}}},
    "sillytavern": [{"chat_metadata": {}}, {"name": "Cat", "mes": "喵", "extra": {}}],
    "ai society": {"message_1": {"role_type": "USER", "content": "问"}},
    "gemini": {"contents": [{"parts": [{"functionCall": {"name": "f"}}, {"functionResponse": {"name": "f"}}]}]},
    "responses": {"input": [Q, {"type": "reasoning", "summary": [{"text": "想"}]}]},
    "anthropic": [
        {"role": "assistant", "content": [{"type": "text", "text": "答"}, {"type": "tool_use", "name": "f"}]}
    ],
    "openai": {"request": {"messages": [Q]}, "response": {"choices": [{"message": {"content": "答"}}]}},
    "langchain": [{"type": "human", "data": {"content": "问"}}],
}


def left_out(value):
    reader = Reader()
    assert list(reader.of_text(json.dumps(value)))
    return " ".join(reader.account.left_out)


def objects(value, *, is_index=False):
    """All but those whose keys are the ids of messages."""
    if isinstance(value, dict):
        yield from () if is_index else [value]
        for key, part in value.items():
            yield from objects(part, is_index=key in ("mapping", "messages"))
    elif isinstance(value, list):
        for part in value:
            yield from objects(part)


@pytest.mark.parametrize("name", FILES)
def test_words_in_a_new_key_are_reported_wherever_it_stands(name):
    for at, place in enumerate(objects(FILES[name])):
        changed = copy.deepcopy(FILES[name])
        list(objects(changed))[at]["aside"] = "Two words"
        assert left_out(changed) != left_out(FILES[name]), place


@pytest.mark.parametrize(
    ("file", "reported"),
    [
        (lambda text: claude({"text": text, "content": [{"type": "text", "text": "问"}]}), "differs"),
        (lambda text: {"history": {"messages": {"1": Q}}, "messages": [Q | {"content": text}]}, "lacks"),
        (lambda text: {"chat": {"params": {"system": "问"}, "system": text, "messages": [Q]}}, "chat.system"),
        (lambda text: {"name": "Cat", "mes": "问", "swipes": [text]}, "swipe"),
    ],
)
def test_a_second_copy_of_a_text_is_reported_only_if_it_differs(file, reported):
    assert (left_out(file("问")), reported in left_out(file("别的"))) == ("", True)


def test_a_message_that_another_hides_by_its_id_is_reported():
    first, second = {"uuid": "1", "text": "One"}, {"uuid": "2", "parent_message_uuid": "1", "text": "Two"}
    assert "id" in left_out(claude(first, first | {"text": "Eins"}, second))
