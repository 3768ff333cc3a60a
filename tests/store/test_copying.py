"""Threads that other checkpointers wrote, copied into a store."""

import asyncio
import operator
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent as langchain_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph

from unfray import Memory, ThreadStore, create_agent
from unfray.errors import ConfigError
from unfray.messages.marks import time_of
from unfray.store import Copied
from unfray.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}
DAY = datetime(2024, 3, 1, tzinfo=UTC)


class State(MessagesState):
    count: Annotated[int, operator.add]
    notes: str


def echo(schema=State):
    def answer(state):
        return {"messages": [AIMessage(f"Re: {len(state['messages'])}")], "count": 1}

    return StateGraph(schema).add_node(answer).add_edge(START, "answer")


def say(text):
    return {"messages": [HumanMessage(text)]}


def texts(messages):
    return [message.text for message in messages]


@pytest.fixture(params=["memory", "sqlite_saver", "postgres_saver"])
def source(request):
    with ExitStack() as stack:
        if request.param == "postgres_saver":
            url = request.getfixturevalue("cluster").new_database()
            (saver := stack.enter_context(PostgresSaver.from_conn_string(url))).setup()
        elif request.param == "sqlite_saver":
            saver = stack.enter_context(SqliteSaver.from_conn_string("old.db"))
        yield InMemorySaver() if request.param == "memory" else saver


@pytest.fixture
def on_day(monkeypatch):
    """Sets the date that LangGraph gives its checkpoints."""

    def set_to(day):
        class Then(datetime):
            @classmethod
            def now(cls, zone=None):
                return DAY + timedelta(days=day)

        monkeypatch.setattr("langgraph.pregel._checkpoint.datetime", Then)

    return set_to


def test_threads_come_with_their_state_and_times_and_their_graph_goes_on(source, store, on_day):
    old = echo().compile(source)
    for day, text in enumerate(["我对花生过敏", "Two", "Three"]):
        on_day(day)
        old.invoke(say(text) | {"notes": "long " * 2000}, THREAD)
    old.invoke(say("Other"), {"configurable": {"thread_id": "u"}})
    before = list(source.list(None))

    assert store.copy_from(source, user_id="mei") == [Copied(id="t", messages=6), Copied(id="u", messages=2)]
    assert list(source.list(None)) == before
    assert [(time_of(message) - DAY).days for message in store.messages("t")] == [0, 0, 1, 1, 2, 2]
    info = store.info("t")
    assert (info.created, info.updated, info.user_id) == (DAY, DAY + timedelta(days=2), "mei")
    assert [(hit.thread_id, hit.position) for hit in store.search("花生", user_id="mei")] == [("t", 0)]
    ours, theirs = (graph.invoke(say("Four"), THREAD) for graph in (echo().compile(store), old))
    assert ours | {"messages": texts(ours["messages"])} == theirs | {"messages": texts(theirs["messages"])}
    store.rewind("t", 2)
    assert store.state("t")["notes"] == "long " * 2000


def test_a_waiting_approval_is_named_and_its_tool_never_runs(source, store):
    def pay() -> str:
        """Pay the bill."""
        raise AssertionError

    middleware = [HumanInTheLoopMiddleware({"pay": True})]
    langchain_agent(ScriptedModel([call("pay")]), [pay], middleware=middleware, checkpointer=source).invoke(
        say("Pay"), THREAD
    )
    assert store.copy_from(source) == [Copied(id="t", messages=2, left_behind=("a waiting approval or question",))]
    state = create_agent(ScriptedModel(["Not paid."]), [pay], checkpointer=store).invoke("Well?", THREAD)
    assert state["messages"][-1].text == "Not paid."


def test_a_deep_agent_keeps_its_messages_their_times_and_its_files(source, store, on_day):
    create = pytest.importorskip("deepagents").create_deep_agent
    old = create(
        ScriptedModel([call("write_file", file_path="/a", content="milk"), "Done", "Yes"]), checkpointer=source
    )
    for day, text in enumerate(["Write", "Sure?"]):
        on_day(day)
        state = old.invoke({"messages": text}, THREAD)  # deepagents gives it no id
    assert store.copy_from(source) == [Copied(id="t", messages=6)]
    assert [(time_of(message) - DAY).days for message in store.messages("t")] == [0, 0, 0, 0, 1, 1]
    after = create(ScriptedModel([call("read_file", file_path="/a"), "Read"]), checkpointer=store).invoke(
        say("Read"), THREAD
    )
    assert texts(after["messages"][:6]) == texts(state["messages"])
    assert "milk" in after["messages"][-2].text


def test_a_failed_turn_brings_its_finished_messages_and_names_the_rest(source, store):
    def fail(_):
        raise OSError

    with pytest.raises(OSError):
        echo().add_node(fail).add_edge(START, "fail").compile(source).invoke(say("Hi"), THREAD | {"max_concurrency": 1})
    (copied,) = store.copy_from(source)
    assert copied.left_behind == ("the rest of an unfinished turn", "what an unfinished step wrote to count")
    assert texts(store.messages("t")) == ["Hi", "Re: 1"]


def test_removed_messages_are_named_and_another_branch_is_no_part_of_the_copy(store):
    old = echo().compile(source := InMemorySaver())
    first = old.invoke(say("One"), THREAD)["messages"][0]
    fork = old.get_state(THREAD).config
    old.invoke(say("Abandoned"), THREAD)
    old.invoke({"messages": [RemoveMessage(first.id), HumanMessage("Two")]}, fork)
    assert store.copy_from(source)[0].left_behind == ("1 message that the graph had removed from its state",)
    assert texts(store.messages("t")) == ["Re: 1", "Two", "Re: 2"]


def test_messages_without_ids_get_them_and_other_items_stay_as_they_are(store, on_day):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]

    old = StateGraph(Plain).add_node("idle", lambda _: None).add_edge(START, "idle").compile(source := InMemorySaver())
    for day in range(2):
        on_day(day)
        old.invoke(say("Same"), THREAD)
    old.invoke({"messages": [{"said": "Hi"}]}, {"configurable": {"thread_id": "u"}})
    with_messages, with_dicts = store.copy_from(source)
    assert with_messages == Copied(id="t", messages=2)
    assert len({(message.id, time_of(message)) for message in store.messages("t") if message.id}) == 2
    assert "does not hold LangChain's messages" in with_dicts.left_behind[0]
    assert store.state("u") == {"messages": [{"said": "Hi"}]}


def test_a_subgraph_keeps_the_state_that_it_has_between_turns(source, store):
    class Inner(MessagesState):
        count: Annotated[int, operator.add]

    def parent(saver):
        inner = echo(Inner).add_node("tell", lambda state: {"messages": [AIMessage(str(state["count"]))]})
        node = inner.add_edge("answer", "tell").compile(checkpointer=True)
        return StateGraph(MessagesState).add_node("inner", node).add_edge(START, "inner").compile(saver)

    parent(source).invoke(say("One"), THREAD)
    store.copy_from(source)
    assert parent(store).invoke(say("Two"), THREAD)["messages"][-1].text == "2"


def test_an_entrypoint_keeps_its_previous_value(source, store):
    def total(number, *, previous=None):
        return (previous or 0) + number

    entrypoint(checkpointer=source)(total).invoke(2, THREAD)
    assert store.copy_from(source) == [Copied(id="t")]
    assert entrypoint(checkpointer=store)(total).invoke(3, THREAD) == 5
    store.fork("t", "fork")
    assert entrypoint(checkpointer=store)(total).invoke(4, {"configurable": {"thread_id": "fork"}}) == 9


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_an_old_sqlite_file_is_read_without_an_upgrade(store, mode):
    with SqliteSaver.from_conn_string("old.db") as source:
        echo().compile(source).invoke(say("Hi"), THREAD)
        source.conn.executescript("PRAGMA journal_mode = DELETE; ALTER TABLE writes DROP COLUMN task_path")
    before = Path("old.db").read_bytes()
    with closing(sqlite3.connect(f"file:old.db?mode={mode}", uri=True)) as connection:
        assert store.copy_from(SqliteSaver(connection)) == [Copied(id="t", messages=2)]
    assert Path("old.db").read_bytes() == before


def test_what_is_here_missing_damaged_or_unstorable_keeps_back_nothing_else(store):
    class Odd(InMemorySaver):
        def list(self, config, **options):
            if config["configurable"]["thread_id"] == "damaged":
                raise ValueError("Bad bytes.")
            for saved in super().list(config, **options):
                saved.checkpoint["channel_values"]["lock"] = threading.Lock()
                yield saved

    source = Odd()
    for name in ("here", "t"):
        echo().compile(source).invoke(say("Hi"), {"configurable": {"thread_id": name}})
    store.append("here", "Mine")
    here, missing, damaged, copied = store.copy_from(source, ["here", "missing", "damaged", "t"])
    assert ("has a thread" in here.skipped, "no such" in missing.skipped, "Bad bytes" in damaged.skipped) == (True,) * 3
    assert copied == Copied(id="t", messages=2, left_behind=("the field lock, which cannot be stored",))
    assert {info.id: info.title for info in store.threads()} == {"here": "Mine", "t": "Hi"}


def test_another_store_gives_its_folded_messages_and_its_owners(store):
    model = ScriptedModel(lambda _: "The user counted, and the assistant agreed.")
    config, memory = {"configurable": {"thread_id": "t", "user_id": "mei"}}, Memory(max_messages=2, scope="user")
    with ThreadStore(":memory:") as source:
        for turn in range(4):
            state = create_agent(model, memory=memory, checkpointer=source).invoke(str(turn), config)
        assert state["messages_offset"]
        assert store.copy_from(source, "t", user_id="lin") == [Copied(id="t", messages=8)]
        assert store.messages("t") == source.messages("t")
    assert (store.info("t").user_id, store.info("t").kind, store.state("t")["summary"]) == (
        "mei",
        "agent",
        state["summary"],
    )
    create_agent(model, memory=memory, checkpointer=store).invoke("4", config)
    assert texts(store.messages("t"))[::2] == list("01234")


async def test_an_async_saver_is_read_from_another_thread(store):
    async with AsyncSqliteSaver.from_conn_string("old.db") as source:
        await echo().compile(source).ainvoke(say("Hi"), THREAD)
        assert await asyncio.to_thread(store.copy_from, source) == [Copied(id="t", messages=2)]


def test_the_source_is_a_checkpointer(store):
    with pytest.raises(ConfigError, match="not from a str"):
        store.copy_from("old.db")


def test_the_command_reads_postgresql_and_shows_no_password(cluster):
    def command(url):
        return subprocess.run(
            [sys.executable, "-m", "unfray", "threads", "copy-from", url], capture_output=True, text=True
        )

    url = cluster.new_database()
    assert "no tables of a PostgresSaver" in command(url).stderr
    assert "pa55word" not in (said := command(url.replace("/postgres?", "/absent?")).stderr)
    assert "Cannot read the source" in said
    with PostgresSaver.from_conn_string(url) as source:
        source.setup()
        echo().compile(source).invoke(say("Hi"), THREAD)
    assert command(url).stdout.split()[-2:] == ["t", "2"]
