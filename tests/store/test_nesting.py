"""Subgraphs: their messages are named by row, and they have a branch and memos of their own."""

import random
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from unfray import Memory, ThreadStore, create_agent
from unfray.store import cache
from unfray.store.branch import Branch
from unfray.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "t"}}


class Model(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages]


@dataclass
class Plain:
    messages: Annotated[list[AnyMessage], add_messages]


class Folding(MessagesState):
    messages_offset: int


class Counting(MessagesState):
    usage: dict


def around(node, store=None, state=MessagesState):
    return StateGraph(state).add_node("inner", node).add_edge(START, "inner").compile(store)


def sent_to(node, store):
    graph = StateGraph(MessagesState).add_node("inner", node)
    return graph.add_conditional_edges(START, lambda state: [Send("inner", state)]).compile(store)


def answer(_):
    return {"messages": [AIMessage("ok")]}


def agent():
    return create_agent(ScriptedModel(lambda _: "ok"), memory=Memory(max_messages=4, summary=False, recall=False))


def stored_bytes(store):
    tables = ("messages", "checkpoints", "writes", "blobs")
    with store._db.transaction() as sql:
        return sum(sql(f"SELECT COALESCE(SUM(LENGTH(body)), 0) FROM unfray_{table}")[0][0] for table in tables)


def talk(store, count):
    chance = random.Random(count)
    store.append("t", [(role, chance.randbytes(200).hex()) for role in ["user", "assistant"] * count])


def branch_of(store, config):
    ns, checkpoint_id = list(config["configurable"]["checkpoint_map"].items())[-1]
    return Branch(store, "t", checkpoint_id, ns)


SHAPES = {
    "our agent": lambda store: around(agent(), store),
    "three deep": lambda store: around(around(around(answer)), store),
    "a pydantic state": lambda store: around(around(answer, state=Model), store, Model),
    "a dataclass state": lambda store: around(around(answer, state=Plain), store, Plain),
    "by Send": lambda store: sent_to(around(answer), store),
}


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_late_turn_takes_no_more_disk_than_an_early_one(shape, cached, monkeypatch):
    if not cached:
        monkeypatch.setattr(cache.Cache, "fill", lambda *_: None)

    def growth(turns):
        with ThreadStore(":memory:") as store:
            talk(store, turns)
            before = stored_bytes(store)
            SHAPES[shape](store).invoke({"messages": ["Hi"]}, THREAD, durability="sync")
            assert len(store.messages("t")) == 2 * turns + 2
            return stored_bytes(store) - before

    assert growth(60) < 1.25 * growth(6)


@pytest.mark.parametrize("key", [None, "passphrase"])
@pytest.mark.parametrize("state", [MessagesState, Model, Plain])
def test_a_paused_subgraph_goes_on_in_a_copy_of_its_thread(db, key, state):
    def ask(_):
        return {"messages": [AIMessage(interrupt("Well?"))]}

    with ThreadStore(db, key) as store:
        talk(store, 10)
        around(around(ask, state=state), store, state).invoke({"messages": ["Hi"]}, THREAD)
        said = store.messages("t")
        store.copy_thread("t", "copy")
        store.fork("t", "fork")
        store.delete("t")
    with ThreadStore(db, key, types=[state]) as store:
        copy = {"configurable": {"thread_id": "copy"}}
        *_, first = (saved for saved in store.list(copy) if saved.config["configurable"]["checkpoint_ns"])
        given = first.checkpoint["channel_values"]["__start__"]
        assert (given["messages"] if state is MessagesState else given.messages) == said
        ended = around(around(ask, state=state), store, state).invoke(Command(resume="Yes"), copy)
        assert ended["messages"][:-1] == said == store.messages("fork")
        assert ended["messages"][-1].text == "Yes"


def test_writes_come_back_as_they_were_given(store):
    talk(store, 10)
    said, config = store.messages("t"), store.get_tuple(THREAD).config
    edited = said[3].model_copy(update={"content": "Edited"})
    mixed = [*said[:3], edited, ["user", "Hi"], RemoveMessage(id="gone"), *said[:4:-1], said[0]]
    store.put_writes(config, [("messages", mixed), ("__pregel_tasks", Send("a", {"history": said}))], "task")
    assert [value for *_, value in store.get_tuple(THREAD).pending_writes] == [mixed, Send("a", {"history": said})]
    assert store.messages("t") == said


def test_a_subgraph_reads_and_searches_what_its_caller_has_folded(store):
    def fold(state):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:2]], "messages_offset": 2}

    def look(state, config):
        branch = branch_of(store, config)
        with branch.corpus() as corpus:
            position = corpus.catalog.places.position
            (at,) = position[corpus.scores({"plum": 1}, position >= 0) > 0].tolist()
        return {"messages": [AIMessage(f"{len(state['messages'])} shown, and {branch.read([at])[at].text}")]}

    store.append("t", ["apple", "plum", "fig"])
    graph = StateGraph(Folding).add_node(fold).add_node("inner", around(around(look, state=Folding), state=Folding))
    graph.add_edge(START, "fold").add_edge("fold", "inner").compile(store).invoke({}, THREAD, durability="sync")
    assert [message.text for message in store.messages("t")] == ["apple", "plum", "fig", "1 shown, and plum"]


@pytest.mark.parametrize("outer", [MessagesState, Counting])
def test_a_subgraph_ends_its_own_turn_and_its_usage_is_counted_once(store, outer):
    inner = around(around(lambda _: {"usage": {"input_tokens": 7}}, state=Counting), state=Counting)

    def call(state, config):
        inner.invoke({"messages": state["messages"]}, durability="sync")
        for _ in range(2):
            Branch(store, "t", ns=config["configurable"]["checkpoint_ns"]).end_turn()

    around(call, store, outer).invoke({"messages": ["Hi"], "usage": {}}, THREAD, durability="sync")
    spaces = [saved.config["configurable"]["checkpoint_ns"] for saved in store.list(THREAD)]
    assert (len(spaces), spaces.count("")) == (4, 3)
    assert store.info("t").usage["input_tokens"] == 7


@pytest.mark.parametrize("key", [None, "passphrase"])
def test_a_memo_is_replaced_copied_and_left_behind(db, key):
    value = {"summary": "花生" * 5000, "to": 3}
    with ThreadStore(db, key) as store:
        branch = Branch(store, "t")
        assert branch.memo("a") is None
        talk(store, 2)
        for each in ("old", value):
            branch.keep_memo("a", each)
        assert (Branch(store, "t", ns="inner:1").memo("a"), branch.memo("b")) == (value, None)
        store.fork("t", "fork")
        store.copy_thread("t", "copy")
        store.rewind("t")
        assert [Branch(store, name).memo("a") for name in ("t", "fork", "copy")] == [None, None, value]
        store.clear("copy")
        with store._db.transaction() as sql:
            assert sql("SELECT * FROM unfray_memos") == sql("SELECT * FROM unfray_blobs") == []
