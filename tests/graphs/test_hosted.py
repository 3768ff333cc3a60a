"""Runs as a LangGraph server makes them: each has a run_id, and one whose worker died is sent again."""

import asyncio

import pytest
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

from unfray import create_agent, create_writer
from unfray.testing import ScriptedModel, author, call
from unfray.tools import calculator
from unfray.upstream import CONFIG_KEY_CHECKPOINTER


def config(run_id):
    return {"configurable": {"thread_id": "t", "run_id": run_id}, "metadata": {"run_id": run_id}}


def test_a_new_message_on_a_paused_thread_is_not_taken_for_a_repeat_of_its_run():
    model = ScriptedModel([call("calculator", expression="1"), "Very well."])
    graph = create_agent(model, [calculator], approve=["calculator"], checkpointer=InMemorySaver())
    graph.invoke("Count", config("one"))
    within = RunnableLambda(lambda text: graph.invoke(text, config("two")))  # the run's config is also the ambient one
    messages = within.invoke("No, wait", config("two"))["messages"]
    assert [message.type for message in messages] == ["human", "ai", "tool", "human", "ai"]


def test_a_run_that_is_sent_again_goes_on_and_its_message_counts_once():
    write, calls = author(), []

    def dies_once(messages):
        calls.append(messages)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return write(messages)

    graph = create_writer(ScriptedModel(dies_once), checkpointer=InMemorySaver())
    with pytest.raises(KeyboardInterrupt):
        graph.invoke("A 3000-word novel about a harbour", config("one"))
    state = graph.invoke("A 3000-word novel about a harbour", config("one"))
    assert [message.type for message in state["messages"]] == ["human", "ai", "ai"]


class CountingSaver(InMemorySaver):
    reads = saves = 0

    def get_tuple(self, config):
        self.reads += 1
        return super().get_tuple(config)

    def put(self, *arguments):
        self.saves += 1
        return super().put(*arguments)


def texts(state):
    return [message.text for message in state["messages"]]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("names_checkpoint", [False, True])
def test_a_turn_reads_its_thread_once_and_saves_every_step(is_async, names_checkpoint):
    graph = create_agent(ScriptedModel(["One.", "Two."]), checkpointer=(saver := CountingSaver()))
    graph.invoke("First", config("one"))
    latest = graph.get_state(config("two")).config["configurable"] if names_checkpoint else {}
    second = config("two") | {"configurable": config("two")["configurable"] | latest}
    reads, saves = saver.reads, saver.saves
    asyncio.run(graph.ainvoke("Second", second)) if is_async else graph.invoke("Second", second)
    assert (saver.reads - reads, saver.saves - saves) == (1, saves)
    assert texts(graph.get_state(config("two")).values) == ["First", "One.", "Second", "Two."]


def test_a_checkpointer_that_a_server_lends_is_read_once_too():
    saver, graph = CountingSaver(), create_agent(ScriptedModel(["一。", "二。"]))
    lent = {"configurable": {"thread_id": "t", CONFIG_KEY_CHECKPOINTER: saver}}
    graph.invoke("甲", lent)
    saver.reads = 0
    assert texts(graph.invoke("乙", lent)) == ["甲", "一。", "乙", "二。"]
    assert saver.reads == 1


def test_a_tool_that_reads_the_checkpointer_sees_the_turn_in_hand():
    def look(config: RunnableConfig) -> str:
        """Read the thread."""
        saved = config["configurable"][CONFIG_KEY_CHECKPOINTER].get_tuple({"configurable": {"thread_id": "t"}})
        return texts(saved.checkpoint["channel_values"])[2]

    graph = create_agent(ScriptedModel(["One.", call("look"), "Two."]), [look], checkpointer=InMemorySaver())
    graph.invoke("First", config("one"))
    assert texts(graph.invoke("Second", config("two")))[-2] == "Second"
