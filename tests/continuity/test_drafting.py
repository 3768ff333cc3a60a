"""`draft` events give a section's text as it is written."""

import pytest

from unfray import create_writer
from unfray.errors import ModelError
from unfray.testing import Reply, author

ORDER = {"topic": "T", "kind": "novel", "length": 600, "outline": "## One\n## Two"}


def watch(model, shown, **order):
    """Each section's message. `shown` gets every state of each section that a reader of the events saw."""
    state = {}
    for mode, data in create_writer(model).stream(ORDER | order, stream_mode=["custom", "values"]):
        if mode == "values":
            state = data
        elif data["type"] == "draft":
            seen = shown.setdefault(data["section"], [""])
            assert data["at"] <= len(seen[-1])
            seen.append(seen[-1][: data["at"]] + data["text"])
    return [message.text for message in state["messages"][-2:]]


def first_reply(change):
    """An author whose first reply is changed."""
    usual, changes = author(), [change]
    return lambda body: changes.pop()(usual(body)) if changes else usual(body)


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    "script", [author, lambda: author(0.4), lambda: author(most=120)], ids=["once", "redraft", "parts"]
)
def test_the_events_add_up_to_each_chapter(serve, script, language):
    texts = watch(serve(script()).model(), shown := {}, language=language)
    assert {key: seen[-1] for key, seen in shown.items()} == dict(zip("12", texts, strict=True))
    assert all(len(seen) > 20 and not any("summary" in each for each in seen) for seen in shown.values())


def test_a_remark_is_taken_back_and_reasoning_is_never_shown(serve):
    script = first_reply(lambda text: f"<think>Plotting.</think>Sure, here is the chapter:\n\n{text}")
    texts = watch(serve(script).model(), shown := {})
    assert any(each.startswith("Sure") for each in shown["1"]) and not any("Plot" in each for each in shown["1"])
    assert shown["1"][-1] == texts[0] and "Sure" not in texts[0]


def test_a_reply_that_is_cut_off_is_continued_in_place(serve):
    texts = watch(serve(first_reply(lambda text: Reply(f"😀 {text[:40]}", finish="length"))).model(), shown := {})
    assert shown["1"][-1] == texts[0]
    assert all(each.startswith("😀") for each in shown["1"] if each)


def test_a_refused_chapter_leaves_no_draft(serve):
    shown = {}
    with pytest.raises(ModelError, match="Chapter 1 was not written"):
        watch(serve(lambda _: Reply("It began to rain", finish="content_filter")).model(), shown)
    assert any(shown["1"]) and shown["1"][-1] == ""


def test_drafts_stay_out_of_the_messages_stream(serve):
    chunks = create_writer(serve(author()).model()).stream(ORDER, stream_mode="messages")
    assert len([message for message, _ in chunks if message.text]) == 2
