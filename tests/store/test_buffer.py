"""What a turn asks of the database, and what is on disk at each of its moments."""

import asyncio
import random
import sqlite3
import threading
import time
from contextlib import closing
from typing import Annotated

import pytest
from langgraph.channels import DeltaChannel
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from unfray import Memory, ThreadStore, create_agent, nodes
from unfray.graphs import compile_graph
from unfray.store import postgres
from unfray.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}
SUMMARY = "The user and the assistant exchanged many numbered words, one after another. " * 5


def ping() -> str:
    """Ping."""
    return "pong"


def pinging(sent):
    return SUMMARY if "<conversation>" in sent[-1].text else "Done." if sent[-1].type == "tool" else call("ping")


def traced(store, monkeypatch):
    """Every statement that reaches a connection from here on."""
    log = []
    if isinstance(store._db, postgres.Postgres):
        execute, commit = postgres.psycopg.Connection.execute, postgres.psycopg.Connection.commit
        monkeypatch.setattr(
            "psycopg.Connection.execute", lambda c, text, given: log.append(text) or execute(c, text, given)
        )
        monkeypatch.setattr("psycopg.Connection.commit", lambda c: log.append("COMMIT") or commit(c))
    else:
        store._db._connection.set_trace_callback(log.append)
    return log


async def drain(chunks):
    return [chunk async for chunk in chunks]


WAYS = [
    lambda graph, text: graph.invoke(text, THREAD),
    lambda graph, text: list(graph.stream(text, THREAD, stream_mode=["messages", "updates"])),
    lambda graph, text: asyncio.run(graph.ainvoke(text, THREAD)),
    lambda graph, text: asyncio.run(drain(graph.astream(text, THREAD, stream_mode=["messages", "updates"]))),
]


@pytest.mark.parametrize("turns", [100, 1000])
def test_a_turn_with_a_tool_call_takes_7_transactions_and_60_statements(store, monkeypatch, turns):
    monkeypatch.setattr("unfray.store.buffer.GRACE", 30)  # so that no checkpoint is late on a busy machine
    chance = random.Random(0)

    def words(count):
        return " ".join(f"w{int(chance.paretovariate(0.4)) % 5000}x" for _ in range(count))

    said = [(role, words(20)) for role in ["user", "assistant"] * turns]
    store.append("t", [("system", "Be brief."), *said, ("user", words(2000))])
    model = ScriptedModel(pinging)
    graph = create_agent(model, [ping], memory=Memory(max_tokens=4000), checkpointer=store)
    while (state := graph.invoke(words(20), THREAD))["messages_offset"] < 2 * turns:
        pass
    assert len(state["summary"]) > 200
    log, costs = traced(store, monkeypatch), {}
    for way in WAYS * 6:
        log.clear()
        model.requests.clear()
        way(graph, words(60))
        assert "<history>" in str(model.requests)
        is_plain = len(model.requests) == 2 and not any("INSERT INTO unfray_postings" in each for each in log)
        costs.setdefault(is_plain, []).append((sum(each.startswith("BEGIN") for each in log), len(log)))
    assert max(transactions for transactions, _ in costs[True] + costs[False]) <= 7
    most = 65 if isinstance(store._db, postgres.Postgres) else 60  # there each write also checks the thread's lock
    assert max(statements for _, statements in costs[True] + costs[False]) <= most  # also with a fold, or indexing


def after_a_kill(name):
    """A store that holds what is on the disk at this moment."""
    with closing(sqlite3.connect("threads.db")) as source, closing(sqlite3.connect(name)) as copy:
        source.backup(copy)
    return ThreadStore(name)


def kinds(store):
    return [message.type for message in store.messages("t")]


def test_a_kill_in_any_call_shows_all_that_came_before_it_and_repeats_nothing(run):
    copies = []

    def ping() -> str:
        """Ping."""
        copies.append(after_a_kill(f"{len(copies)}.db"))
        return "pong"

    with ThreadStore() as store:
        run(create_agent(ScriptedModel(lambda sent: ping() and pinging(sent)), [ping], checkpointer=store), "Go")
    assert list(map(kinds, copies)) == [["human"], ["human", "ai"], ["human", "ai", "tool"]]
    results = []
    for copy in copies[1:]:
        with copy:
            create_agent(ScriptedModel(["Done."]), [ping], checkpointer=copy).invoke(None, THREAD)
            results.append(copy.messages("t")[2].text[:15])
    copies[0].close()
    assert (results, len(copies)) == (["Outcome unknown", "pong"], 3)


def test_a_kill_after_any_commit_leaves_a_thread_that_goes_on():
    def agent(store):
        return create_agent(ScriptedModel(pinging), [ping], memory=Memory(max_messages=4), checkpointer=store)

    with ThreadStore() as store:
        agent(store).invoke("First", THREAD)
        copies, check = [], store._db._require_journal  # which is called before and after each write
        store._db._require_journal = lambda: check() or copies.append(after_a_kill(f"{len(copies)}.db"))
        agent(store).invoke("Second", THREAD)
    assert len(copies) >= 8
    for copy in copies[1:]:
        with copy:
            assert agent(copy).invoke(None, THREAD)["summary"]
            assert kinds(copy) == ["human", "ai", "tool", "ai"] * 2
            assert len(list(copy.list(THREAD))) == 2


def answer_on_disk():
    with after_a_kill("copy.db") as copy:
        return create_agent(ScriptedModel(), checkpointer=copy).get_state(THREAD).values["messages"][-1].type == "ai"


@pytest.mark.parametrize("sync", [True, False])
def test_an_answer_reaches_the_disk_while_the_reader_of_its_stream_holds_the_run_up(sync):
    async def hold_up():
        async for update in graph.astream("Go", THREAD, stream_mode="updates"):
            while "model" in update and not answer_on_disk():
                await asyncio.sleep(0.01)

    with ThreadStore() as store:
        graph = create_agent(ScriptedModel(["Paid for."]), checkpointer=store)
        if sync:
            for update in graph.stream("Go", THREAD, stream_mode="updates"):
                while "model" in update and not answer_on_disk():
                    time.sleep(0.01)
        else:
            asyncio.run(hold_up())
        assert kinds(store) == ["human", "ai"]


def test_the_result_of_one_of_several_tools_waits_for_no_checkpoint(run, monkeypatch):
    def slow() -> str:
        """Wait for the other's result."""
        while True:
            with after_a_kill("copy.db") as copy:
                if "pong" in str(copy.get_tuple(THREAD).pending_writes):
                    return "It is saved."

    monkeypatch.setattr("unfray.store.buffer.GRACE", 600)
    with ThreadStore() as store:
        graph = create_agent(ScriptedModel([call("ping") + call("slow"), "Done."]), [ping, slow], checkpointer=store)
        assert [message.text for message in run(graph, "Go")["messages"][2:]] == ["pong", "It is saved.", "Done."]


@pytest.mark.parametrize("durability", ["sync", "async"])
@pytest.mark.parametrize("workers", [1, None])
def test_a_tool_starts_only_when_its_call_and_its_note_are_on_disk(run, monkeypatch, durability, workers):
    def ping() -> str:
        """Ping."""
        after_a_kill("copy.db").close()
        return "pong"

    def late(*args):
        time.sleep(0.02 if threading.current_thread() is not threading.main_thread() else 0)
        return put(*args)

    monkeypatch.setattr("unfray.store.buffer.GRACE", 600)
    with ThreadStore() as store:
        put, store.put = store.put, late
        graph = create_agent(ScriptedModel(pinging), [ping], checkpointer=store)
        run(graph.with_config(max_concurrency=workers), "Go", durability=durability)
    with ThreadStore("copy.db") as copy:
        state = create_agent(ScriptedModel(pinging), [ping], checkpointer=copy).invoke(None, THREAD)
    assert state["messages"][2].text.startswith("Outcome unknown")


async def test_a_large_state_is_not_packed_on_the_event_loop(store, monkeypatch):
    class Tabled(nodes.AgentState):
        table: list[dict]

    threads, walk = set(), vars(type(store._codec))["_walk_and_pack"]
    monkeypatch.setattr(
        type(store._codec), "_walk_and_pack", lambda *args: threads.add(threading.current_thread()) or walk(*args)
    )
    graph = create_agent(ScriptedModel(pinging), [ping], state_schema=Tabled, checkpointer=store)
    await graph.ainvoke({"messages": "Go", "table": [{"row": row} for row in range(2000)]}, THREAD)
    assert threads and threading.current_thread() not in threads


async def test_an_async_run_never_uses_the_database_on_the_event_loop(monkeypatch):
    def agent(store):
        return create_agent(ScriptedModel(pinging), [ping], memory=Memory(max_tokens=1500), checkpointer=store)

    for _ in range(2):  # the second store has nothing in its cache
        with ThreadStore() as store:
            threads = set()
            store._db._connection.set_trace_callback(lambda _, seen=threads: seen.add(threading.current_thread()))
            for number in range(6):
                state = await agent(store).ainvoke(f"Remember item {number}. " * (300 if number == 1 else 60), THREAD)
                assert state["stop_reason"] == "done"
            assert state["messages_offset"] and threads and threading.current_thread() not in threads


def test_a_summary_is_on_disk_before_the_model_is_called():
    def reply(sent):
        if "<conversation>" not in sent[-1].text:
            with after_a_kill("copy.db") as copy:
                return create_agent(ScriptedModel(), checkpointer=copy).get_state(THREAD).values["summary"]
        return SUMMARY

    with ThreadStore() as store:
        store.append("t", [("user", "Hi"), ("assistant", "Hello")] * 5)
        graph = create_agent(ScriptedModel(reply), memory=Memory(max_messages=4), checkpointer=store)
        state = graph.invoke("Go", THREAD)
    assert state["messages"][-1].text.strip() == state["summary"] == SUMMARY.strip()


@pytest.mark.parametrize("same", [True, False])
@pytest.mark.parametrize("read", ["messages", "search", "fork", "copy_thread", "list"])
def test_a_reader_in_this_process_sees_what_is_held(db, store, read, same):
    def sees_call(reader):
        if read in ("fork", "copy_thread"):
            getattr(reader, read)("t", "copy")
            return len(reader.messages("copy")) == 2
        if read == "list":
            return len(next(reader.list(THREAD)).checkpoint["channel_values"]["messages"]) == 2
        return bool(reader.search("marzipan")) if read == "search" else len(reader.messages("t")) == 2

    def eat(food: str) -> str:
        """Eat."""
        return "ok"

    graph = create_agent(ScriptedModel([call("eat", food="marzipan")]), [eat], checkpointer=store)
    with ThreadStore(db) as other, closing(graph.stream("Go", THREAD, stream_mode="values")) as stream:
        next(state for state in stream if len(state["messages"]) == 2)
        assert sees_call(store if same else other)


@pytest.mark.parametrize("node", ["memory", "model", "tools"])
def test_a_run_that_stops_before_a_node_leaves_nothing_held(run, node):
    with ThreadStore() as store:
        run(create_agent(ScriptedModel(pinging), [ping], checkpointer=store, interrupt_before=[node]), "Go")
        with after_a_kill("copy.db") as copy:
            graph = create_agent(ScriptedModel(pinging), [ping], checkpointer=copy)
            assert graph.get_state(THREAD).next == (node,)
            assert run(graph, None)["messages"][-1].text == "Done."


@pytest.mark.parametrize("durability", ["sync", "async"])
def test_each_turn_leaves_one_checkpoint_and_is_counted_once(store, count_rows, durability):
    used = 0
    for approve in ([], ["ping"]) * 3:
        graph = create_agent(ScriptedModel(pinging), [ping], approve=approve, checkpointer=store)
        state = graph.invoke("Go", THREAD, durability=durability)
        if approve:
            state = graph.invoke(Command(resume="approve"), THREAD, durability=durability)
        used += state["usage"]["total_tokens"]
    assert (count_rows("checkpoints"), count_rows("writes"), len(store.messages("t"))) == (6, 0, 24)
    assert store.info("t").usage["total_tokens"] == used


def test_an_agent_with_a_delta_channel_keeps_every_step(store):
    class Logged(nodes.AgentState):
        lines: Annotated[list[str], DeltaChannel(lambda old, new: old + [line for lines in new for line in lines])]

    graph = create_agent(ScriptedModel(pinging), [ping], state_schema=Logged, checkpointer=store)
    for line in "abc":
        graph.invoke({"messages": "Go", "lines": [line]}, THREAD)
    assert graph.get_state(THREAD).values["lines"] == ["a", "b", "c"]


def test_a_graph_with_a_users_own_nodes_holds_no_checkpoint_back():
    def tools(_):
        with after_a_kill("copy.db") as copy:
            return {"summary": " ".join(kinds(copy))}

    spec = nodes.AgentSpec(ScriptedModel(pinging), [ping])
    graph = StateGraph(nodes.AgentState).add_node(tools).add_edge(START, "memory")
    graph.add_sequence([("memory", nodes.memory_node(spec)), ("model", nodes.model_node(spec))])
    graph.add_conditional_edges("model", nodes.route_calls, ["tools", END])
    with ThreadStore() as store:
        assert compile_graph(graph, store).invoke("Go", THREAD)["summary"] == "human ai"
