"""Threads whose messages are in a DeltaChannel, as deepagents' are."""

import random
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from unfray.graphs import compile_graph
from unfray.testing import ScriptedModel, call
from unfray.transcripts import dumps
from unfray.upstream import messages_delta_reducer

THREAD = {"configurable": {"thread_id": "t"}}


def joined(old, writes):
    return old + [item for write in writes for item in write]


def echo(reducer=messages_delta_reducer):
    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(reducer, snapshot_frequency=5)]
        notes: Annotated[list, DeltaChannel(joined, snapshot_frequency=3)]

    def answer(state):
        said = state["messages"][-1]
        return {"messages": [AIMessage(f"Re: {len(said.text)}", id=f"re-{said.id}")], "notes": [said.id]}

    return StateGraph(State).add_node(answer).add_edge(START, "answer")


def ask(graph, name, thread="t", **options):
    given = {"messages": [HumanMessage(f"word{name}", id=str(name))]}
    return graph.invoke(given, {"configurable": {"thread_id": thread}}, **options)


def ids(messages):
    return [message.id for message in messages]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("seed", range(3))
def test_the_transcript_and_the_state_are_those_of_a_stock_saver_whatever_is_done(store, durability, seed):
    chance = random.Random(seed)
    graphs = [echo().compile(saver) for saver in (store, InMemorySaver())]
    for turn in range(16):
        held = ids(graphs[1].get_state(THREAD).values.get("messages", [])) or [None]
        new = HumanMessage("new", id=f"n{turn}")
        edits = [
            [HumanMessage(f"edit{turn}", id=chance.choice(held))],
            [RemoveMessage(chance.choice(held))],
            [RemoveMessage(REMOVE_ALL_MESSAGES), new],
            Overwrite([new]),
        ]
        edit, back = chance.choice([*edits, *[None] * 6]) if held[0] else None, chance.random() < 0.2
        for graph in graphs:
            if edit:
                graph.update_state(THREAD, {"messages": edit}, as_node="answer")
            elif back and (older := [each for each in graph.get_state_history(THREAD) if not each.next][1:2]):
                graph.invoke({"messages": [new]}, older[0].config, durability=durability)
            else:
                ask(graph, turn, durability=durability)
        ours, stock = (graph.get_state(THREAD).values for graph in graphs)
        assert ours == stock
        assert store.messages("t") == stock["messages"]


def test_each_message_has_one_row_through_snapshots_and_under_our_wrapper(store, count_rows):
    graph = compile_graph(echo(), store)
    for turn in range(8):
        state = ask(graph, turn)
    assert store.messages("t") == state["messages"]
    assert count_rows("messages") == 16


def test_a_graph_keeps_the_result_of_its_own_reducer(store):
    graph = echo(lambda old, writes: joined(old, writes)[-3:]).compile(store)
    assert [len(ask(graph, turn)["messages"]) for turn in range(5)] == [2, 3, 3, 3, 3]
    assert len(graph.get_state(THREAD).values["messages"]) == 3


def test_a_channel_of_that_name_may_hold_anything(store):
    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(joined, snapshot_frequency=3)]

    graph = StateGraph(State).add_node("add", lambda _: {"messages": [{"a": 1}]}).add_edge(START, "add").compile(store)
    for _ in range(4):
        state = graph.invoke({"messages": [7]}, THREAD)
    assert (state["messages"], store.messages("t")) == ([7, {"a": 1}] * 4, [])


@pytest.mark.parametrize("turns", [2, 4, 5])
def test_the_graph_follows_a_fork_a_rewind_an_append_and_forgetting(store, turns):
    graph, names = echo().compile(store), list(map(str, range(turns)))
    for name in names:
        ask(graph, name)
    whole = ids(store.messages("t"))
    store.fork("t", "fork")
    state = ask(graph, "f", "fork")
    assert (ids(state["messages"]), state["notes"]) == ([*whole, "f", "re-f"], [*names, "f"])

    store.rewind("t")
    store.append("t", [HumanMessage("added", id="a")])
    store.prune(["t"])
    store.forget("t", "0")
    state = ask(graph, "z")
    assert (ids(state["messages"]), state["notes"]) == ([*whole[1:-2], "a", "z", "re-z"], [*names[:-1], "z"])
    assert store.messages("t") == state["messages"]
    assert "word0" not in str(list(store.list(THREAD)))


def test_a_thread_that_was_stored_without_its_transcript_has_it_after_the_next_turn(store, monkeypatch):
    graph = echo().compile(store)
    with monkeypatch.context() as as_released:
        as_released.setattr("unfray.store.deltas.lacks_messages", lambda *_: False)
        as_released.setattr("unfray.store.deltas.with_plain_snapshot", lambda state, _: state)
        for turn in range(4):
            ask(graph, turn)
    assert store.messages("t") == []
    assert ask(graph, 4)["messages"] == store.messages("t")
    assert len(store.messages("t")) == 10


def test_a_deep_agents_thread_is_listed_searched_and_exported(store, run):
    model = ScriptedModel([call("write_file", file_path="/a.txt", content="milk"), "记下了。", "栀子花。"])
    agent = pytest.importorskip("deepagents").create_deep_agent(model, checkpointer=store)
    run(agent, {"messages": "我外婆喜欢栀子花"})
    state = run(agent, {"messages": [{"role": "user", "content": "什么花？"}]})
    (info,) = store.threads()
    assert (info.title, info.messages, info.turns) == ("我外婆喜欢栀子花", 6, 2)
    assert info.usage["total_tokens"] == sum(m.usage_metadata["total_tokens"] for m in state["messages"][1::2])
    assert [hit.position for hit in store.search("外婆")] == [0]
    assert dumps(store.messages("t"), "openai") == dumps(state["messages"], "openai")

    store.forget("t", store.messages("t")[0].id)  # deepagents gave it no id
    assert "外婆" not in str(list(store.list(THREAD)))
    after = agent.get_state(THREAD).values
    assert (after["messages"], after["files"]) == (state["messages"][1:], state["files"])
