import json

import pytest

from unfray import RolePlaying
from unfray.testing import call
from unfray.transcripts import dumps, loads

TASK = "Build an ACME bot."
SCRIPT = [TASK, "Fetch prices.", "I will do that.", "A feed.", "Well done. <TASK_DONE>"]


def look() -> str:
    """Look something up."""
    return "seen"


@pytest.fixture
def play(serve, store):
    def start(script, **options):
        shared = {"model": serve(script).model(), "checkpointer": store, "thread_id": "t"}
        return RolePlaying("programmer", "trader", "Build a bot for the Lisbon exchange", **shared, **options)

    return start


def said(text):
    return [(message.type, message.text) for message in loads(text)]


@pytest.mark.parametrize("format", ["markdown", "text", "csv", "json"])
def test_the_task_and_the_ending_are_exported_from_a_result_or_from_messages_alone(play, store, format):
    result = play(SCRIPT).run()
    text = dumps(result, format)
    assert all(part in text for part in ("Lisbon", TASK, "I will do that.", "task_done"))
    assert text == dumps(store.messages("t"), format) == dumps(store.messages("t"), format, state=store.state("t"))


def test_json_keeps_the_messages_as_they_are(play):
    result = play([*SCRIPT, "All of it."], with_deliverable=True).run()
    data = json.loads(text := dumps(result))
    assert (data["version"], data["play"]["deliverable"], loads(text)) == (1, "All of it.", result.messages)


@pytest.mark.parametrize("format", ["openai", "sharegpt"])
def test_training_has_the_task_and_only_finished_rounds(play, format):
    result = play(SCRIPT).run()
    assert said(dumps(result.messages, format)) == [("system", TASK), ("human", "Fetch prices."), ("ai", "A feed.")]


def test_training_keeps_only_the_assistants_calls(play):
    script = [TASK, call("look"), "Fetch prices.", call("look"), "A feed. <TASK_DONE>", "<TASK_DONE>"]
    result = play(script, user_tools=[look], assistant_tools=[look]).run()
    assert said(dumps(result, "openai"))[1:] == [
        ("human", "Fetch prices."),
        ("ai", ""),
        ("tool", "seen"),
        ("ai", "A feed."),
    ]


def test_a_play_that_went_on_has_no_token_in_its_middle_and_only_its_last_ending(play, store):
    played = play([*SCRIPT, "A chart."], max_rounds=1)
    played.run()
    played.graph.invoke({"messages": [("user", "<TASK_DONE>")]}, config := {"configurable": {"thread_id": "t"}})
    played = play(["A chart."], max_rounds=1)
    played.graph.invoke({"messages": [("user", "Plot them.")]}, config)
    messages = store.messages("t")
    assert [text for _, text in said(dumps(messages, "openai"))[3:]] == ["Plot them.", "A chart."]
    assert dumps(messages, "text").endswith("Ended with max_rounds after 2 rounds.\n")


def test_a_forgotten_task_is_not_exported(play, store):
    result = play(["Build a bot for the Lisbon exchange that buys ACME.", *SCRIPT[1:]]).run()
    store.forget("t", [result.messages[0].id])
    assert "Lisbon" not in dumps(store.messages("t"), state=store.state("t"))
