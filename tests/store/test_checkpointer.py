import operator
import time
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent as langchains_agent
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, interrupt

from unfray import Memory, ThreadStore, UnfrayError, create_agent
from unfray.graphs import compile_graph
from unfray.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}


def ping() -> str:
    """Ping."""
    return "pong"


def texts(store):
    return [message.text for message in store.messages("t")]


@pytest.fixture
def graph(store):
    """Six turns on, of which the first have been folded away."""
    made = create_agent(ScriptedModel(lambda _: "ok"), memory=Memory(max_messages=4), checkpointer=store)
    for fruit in ("apple", "banana", "cherry", "damson", "elder", "fig"):
        made.invoke(fruit, THREAD)
    assert made.get_state(THREAD).values["messages_offset"] >= 8
    return made


@pytest.mark.parametrize("key", [None, "passphrase"])
@pytest.mark.slow
async def test_it_passes_langgraphs_conformance_suite(db, key):
    @checkpointer_test(name="ThreadStore")
    async def opened():
        with ThreadStore(db, key) as store:
            yield store

    results = (await validate(opened)).results
    assert {name: result.failures for name, result in results.items() if not result.passed} == {}


def test_one_checkpoint_stays_for_each_turn(store, count_rows):
    graph = create_agent(ScriptedModel([call("ping"), "One.", call("ping"), "Two."]), [ping], checkpointer=store)
    graph.invoke("First", THREAD)
    graph.invoke("Second", THREAD)
    last, first = graph.get_state_history(THREAD)
    assert (last.values["messages"][-1].text, first.values["messages"][-1].text) == ("Two.", "One.")
    assert last.parent_config == first.config
    assert (count_rows("messages"), count_rows("writes")) == (8, 0)


def test_time_travel_makes_a_branch_that_sees_only_its_own_past(graph, store):
    history = list(graph.get_state_history(THREAD))
    graph.invoke("grape", history[-2].config)
    assert texts(store) == ["apple", "ok", "banana", "ok", "grape", "ok"]
    assert store.search("cherry") == []
    assert graph.get_state(history[0].config).values == history[0].values
    graph.invoke("hazel", history[0].config)
    assert texts(store)[::2] == ["apple", "banana", "cherry", "damson", "elder", "fig", "hazel"]


def test_a_missing_checkpoint_is_an_error(graph):
    with pytest.raises(UnfrayError, match="no checkpoint"):
        graph.invoke("Hi", {"configurable": {"thread_id": "t", "checkpoint_id": "1f000000-0000"}})


def test_edits_and_removals_reach_folded_messages(graph, store):
    first, second, *_, last = store.messages("t")
    changes = [HumanMessage("apricot", id=first.id), RemoveMessage(id=second.id), RemoveMessage(id=last.id)]
    graph.update_state(THREAD, {"messages": changes})
    graph.invoke("grape", THREAD)
    assert texts(store) == [
        "apricot",
        "banana",
        "ok",
        "cherry",
        "ok",
        "damson",
        "ok",
        "elder",
        "ok",
        "fig",
        "grape",
        "ok",
    ]
    assert (store.search("apple"), store.search("apricot")[0].position) == ([], 0)


def test_removing_all_messages_removes_the_folded_ones_and_their_summary(graph, store):
    state = graph.invoke({"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), "grape"]}, THREAD)
    assert (texts(store), state["summary"]) == (["grape", "ok"], "")


def test_messages_that_the_thread_holds_are_not_added_again(graph, store):
    graph.invoke({"messages": [*store.messages("t"), "grape"]}, THREAD)
    assert len(texts(store)) == 14


class Notes(TypedDict):
    notes: Annotated[list[str], operator.add]


@pytest.mark.parametrize("compiler", [StateGraph.compile, compile_graph])
def test_a_subgraph_is_interrupted_and_resumed(store, run, compiler):
    inner = StateGraph(Notes).add_sequence(
        [("first", lambda _: {"notes": ["first"]}), ("ask", lambda _: {"notes": [interrupt("Well?")]})]
    )
    outer = StateGraph(Notes).add_node("inner", inner.add_edge(START, "first").compile()).add_edge(START, "inner")
    graph = compiler(outer, store)
    assert run(graph, {"notes": []})["__interrupt__"][0].value == "Well?"
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.values == {"notes": ["first"]}
    assert run(graph, Command(resume="second"))["notes"] == ["first", "second"]


def test_a_delta_channel_keeps_the_steps_that_it_is_made_of(store):
    class Log(TypedDict):
        lines: Annotated[list[str], DeltaChannel(lambda old, new: old + [line for lines in new for line in lines])]

    graph = compile_graph(StateGraph(Log).add_node("add", lambda _: {"lines": ["b"]}).add_edge(START, "add"), store)
    for _ in range(2):
        graph.invoke({"lines": ["a"]}, THREAD)
    store.prune(["t"])
    assert graph.get_state(THREAD).values["lines"] == ["a", "b", "a", "b"]


def test_it_serves_langchains_own_agent(store, serve, run, count_rows):
    graph = langchains_agent(serve([call("ping"), "One.", "Two."]).model(), [ping], checkpointer=store)
    run(graph, {"messages": ["First"]})
    assert len(run(graph, {"messages": ["Second"]})["messages"]) == count_rows("messages") == 6
    assert store.search("pong")[0].position == 2


@dataclass
class Trap:
    armed: bool

    def __post_init__(self):
        built.append(self)


class Holder(TypedDict):
    held: object


built = []


def test_loading_builds_only_the_classes_that_were_allowed(db):
    def graph(store):
        return StateGraph(Holder).add_node("pass", lambda _: {}).add_edge(START, "pass").compile(store)

    with ThreadStore(db) as store:
        graph(store).invoke({"held": Trap(True)}, THREAD)
        built.clear()
        assert graph(store).get_state(THREAD).values["held"] == {"armed": True}
        assert built == []
    with ThreadStore(db, types=[Trap]) as store:
        assert graph(store).get_state(THREAD).values["held"] == Trap(True)


def test_a_key_in_a_runs_config_is_not_stored(store):
    graph = create_agent(ScriptedModel(["ok"]), checkpointer=store)
    graph.invoke("Hi", {"configurable": {"thread_id": "t", "api_key": "hush", "user": "mei"}})
    assert "hush" not in str(list(store.list(None)))


def test_own_state_outlasts_a_fork_an_edit_and_a_rewind(db):
    def graph(store):
        return create_agent(
            ScriptedModel(lambda _: "ok"), memory=Memory(max_messages=4), state_schema=Holder, checkpointer=store
        )

    with ThreadStore(db, types=[Trap]) as store:
        for turn in range(6):
            graph(store).invoke({"messages": f"Turn {turn}", "held": [Trap(turn), "long " * 1000]}, THREAD)
        graph(store).update_state(THREAD, {"messages": [HumanMessage("Edited", id=store.messages("t")[0].id)]})
    with ThreadStore(db) as store:  # as the command does, which knows none of the classes
        store.fork("t", "copy")
        store.delete("t")
        store.rewind("copy")
    with ThreadStore(db, types=[Trap]) as store:
        state = store.state("copy")
        assert (state["held"][0], state["summary"], store.messages("copy")[0].text) == (Trap(4), "ok", "Edited")


@pytest.fixture
def clock(monkeypatch):
    """Within it, checkpoints are made as by another process, whose clock is off by so many seconds."""

    @contextmanager
    def off_by(seconds):
        now = time.time_ns
        with monkeypatch.context() as other:
            other.setattr(time, "time_ns", lambda: now() + seconds * 10**9)
            other.setattr("langgraph.checkpoint.base.id._last_v6_timestamp", None)
            yield

    return off_by


def test_a_clock_that_is_behind_loses_no_turn(graph, store, clock):
    with clock(-60):
        graph.invoke("grape", THREAD)
    assert texts(store)[-2:] == ["grape", "ok"]


def test_turns_keep_their_order_whatever_the_clocks_say(store, clock):
    graph = create_agent(ScriptedModel(lambda _: "ok"), checkpointer=store)
    said = [f"Turn {turn}" for turn in range(20)]  # more than a page of checkpoints
    for text, seconds in zip(said, [600, -60, 0, -600, 60] * 4, strict=True):
        with clock(seconds):
            graph.invoke(text, THREAD)
    assert [state.values["messages"][-2].text for state in graph.get_state_history(THREAD)] == said[::-1]
    store.fork("t", "fork")
    store.copy_thread("t", "copy")
    for name in ("t", "fork", "copy"):
        store.rewind(name)
        store.prune([name])
        store.append(name, "Last")
        assert [message.text for message in store.messages(name)][::2] == [*said[:-1], "Last"]


def test_a_subgraphs_own_state_follows_the_turns_whatever_the_clocks_say(store, clock):
    class Counted(MessagesState):
        count: Annotated[int, operator.add]

    inner = StateGraph(Counted).add_node("add", lambda state: {"count": 1, "messages": [("ai", str(state["count"]))]})
    outer = StateGraph(MessagesState).add_node("inner", inner.add_edge(START, "add").compile(checkpointer=True))
    graph = outer.add_edge(START, "inner").compile(store)
    for seconds in (60, 0, -60):
        with clock(seconds):
            graph.invoke({"messages": "Next"}, THREAD, durability="sync")
    store.rewind("t")
    assert graph.invoke({"messages": "Again"}, THREAD)["messages"][-1].text == "2"


def test_a_checkpoint_from_a_clock_that_is_ahead_changes_no_other_id(graph, store, clock):
    with clock(3600):
        graph.invoke("grape", THREAD)
    ahead = store.get_tuple(THREAD).checkpoint["id"]
    assert str(uuid6()) < ahead
