"""Runs that are cancelled or killed."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from unfray import StopReason, ThreadStore, UnfrayError, create_agent
from unfray.testing import Reply, ScriptedModel, call
from unfray.tools import load_tools

THREAD = {"configurable": {"thread_id": "t"}}

TOOLS = """
import os, pathlib, time
from unfray.tools import repeatable

def _work(name, hangs):
    with open("ran", "a") as log:
        print(name, file=log)
    if hangs and os.environ.get("HANG"):
        time.sleep(1000)
    return f"{name} finished"

def quick() -> str:
    return _work("quick", False)

def slow() -> str:
    return _work("slow", True)

@repeatable
def safe() -> str:
    return _work("safe", True)
"""
VICTIM = """
import asyncio, sys
from unfray import ThreadStore, create_agent
from unfray.testing import ScriptedModel, call
from unfray.tools import load_tools
model = ScriptedModel([call("quick") + call("slow") + call("safe")])
graph = create_agent(model, load_tools("tools.py"), checkpointer=ThreadStore())
given = ("Go", {"configurable": {"thread_id": "t"}})
asyncio.run(graph.ainvoke(*given)) if sys.argv[1] == "async" else graph.invoke(*given)
"""


def until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def ran():
    return sorted(Path("ran").read_text().split()) if Path("ran").exists() else []


@pytest.mark.parametrize("then", [None, "Are you there?"])
@pytest.mark.parametrize(("way", "blow"), [("sync", "SIGKILL"), ("async", "SIGKILL"), ("sync", "SIGINT")])
@pytest.mark.slow
def test_a_process_killed_during_tools_keeps_what_finished_and_repeats_only_what_is_safe(
    serve, invoke, store, way, blow, then
):
    Path("tools.py").write_text(TOOLS)
    with subprocess.Popen([sys.executable, "-c", VICTIM, way], env=os.environ | {"HANG": "1"}) as victim:
        try:
            until(lambda: len(ran()) == 3 and "quick finished" in str(store.get_tuple(THREAD).pending_writes))
            victim.send_signal(getattr(signal, blow))
            victim.wait(60)
        finally:
            victim.kill()
    provider = serve(["Back."])
    state = invoke(create_agent(provider.model(), load_tools("tools.py"), checkpointer=store), then)
    found = {message.name: message.text for message in state["messages"] if message.type == "tool"}
    assert found["quick"] == "quick finished"
    assert found["slow"].startswith("Outcome unknown")
    assert found["safe"].startswith("Outcome unknown" if then else "safe finished")
    assert ran() == (["quick", "safe", "slow"] if then else ["quick", "safe", "safe", "slow"])
    assert state["messages"][-1].text == "Back."


@pytest.mark.parametrize("saver", [InMemorySaver, ThreadStore])
@pytest.mark.parametrize("then", [None, "Hello?"])
async def test_a_task_cancelled_during_a_tool_leaves_a_sound_thread(serve, saver, then):
    begun, runs = asyncio.Event(), []

    async def slow() -> str:
        """Takes for ever."""
        runs.append(begun.set())
        await asyncio.Event().wait()

    graph = create_agent(serve([call("slow"), "Back."]).model(), [slow], checkpointer=saver())
    task = asyncio.create_task(graph.ainvoke("Go", THREAD))
    await begun.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await graph.aget_state(THREAD)).values["stop_reason"] is StopReason.CANCELLED
    state = await graph.ainvoke(then, THREAD)
    assert state["messages"][2].text.startswith("Outcome unknown")
    assert (state["messages"][-1].text, len(runs)) == ("Back.", 1)


@pytest.mark.parametrize("saver", [InMemorySaver, ThreadStore])
@pytest.mark.parametrize("way", ["close", "aclose", "cancel"])
def test_the_text_shown_before_a_cancel_is_kept_and_marked(serve, saver, way):
    provider = serve([Reply("Once upon a time " * 40, delay=0.05), "The end."])
    graph = create_agent(provider.model(), checkpointer=saver())

    async def listen():
        stream = graph.astream("A story", THREAD, stream_mode="messages")
        first, _ = await anext(stream)
        if way == "cancel":
            asyncio.current_task().cancel()
            with pytest.raises(asyncio.CancelledError):
                async for _ in stream:
                    pass
        await stream.aclose()
        return first

    if way == "close":
        stream = graph.stream("A story", THREAD, stream_mode="messages")
        first, _ = next(stream)
        stream.close()
    else:
        first = asyncio.run(listen())
    state = graph.get_state(THREAD).values
    kept = state["messages"][-1]
    assert kept.text.startswith(first.text) and len(kept.text) < 600
    assert (kept.response_metadata["interrupted"], state["stop_reason"]) == (True, StopReason.CANCELLED)
    assert [message.text for message in graph.invoke("Go on", THREAD)["messages"][1:]] == [
        kept.text,
        "Go on",
        "The end.",
    ]


@pytest.mark.parametrize("saver", [InMemorySaver, ThreadStore])
def test_runs_on_one_thread_take_turns_across_threads_and_tasks(saver):
    graph = create_agent(ScriptedModel(lambda sent: Reply(f"To {sent[-1].text}", delay=0.002)), checkpointer=saver())

    async def tasks(who):
        await asyncio.gather(*(graph.ainvoke(f"{who}{turn}", THREAD) for turn in range(4)))

    callers = [threading.Thread(target=graph.invoke, args=[f"sync{turn}", THREAD]) for turn in range(4)]
    callers += [threading.Thread(target=asyncio.run, args=[tasks(who)]) for who in "ab"]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    texts = [message.text for message in graph.get_state(THREAD).values["messages"]]
    assert len(set(texts[::2])) == 12
    assert texts[1::2] == [f"To {question}" for question in texts[::2]]


def test_runs_on_different_threads_do_not_wait_for_each_other(store):
    both = threading.Barrier(2, timeout=20)
    graph = create_agent(ScriptedModel(lambda _: f"Met {both.wait()}"), checkpointer=store)
    states = graph.batch(["a", "b"], [{"configurable": {"thread_id": name}} for name in "ab"])
    assert {state["messages"][-1].text for state in states} == {"Met 0", "Met 1"}


@pytest.mark.slow
def test_a_caller_that_would_wait_for_itself_is_told(store):
    graph = create_agent(ScriptedModel(lambda _: "ok"), checkpointer=store)
    stream = graph.stream("One", THREAD)
    next(stream)
    with pytest.raises(UnfrayError, match="Read that stream to its end"):
        graph.invoke("Two", THREAD)
    stream.close()
    assert graph.invoke("Two", THREAD)["messages"][-1].text == "ok"


def test_there_is_nothing_to_resume_in_a_new_thread(store):
    with pytest.raises(UnfrayError, match="nothing to resume"):
        create_agent(ScriptedModel(), checkpointer=store).invoke(None, THREAD)


def test_but_one_that_handed_its_stream_to_another_thread_waits_for_it(store, monkeypatch):
    monkeypatch.setattr("unfray.store.locks._POOL_PATIENCE", 0.05)
    graph = create_agent(ScriptedModel(lambda _: "ok"), checkpointer=store)
    stream = graph.stream("One", THREAD, stream_mode="values")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(next, stream).result()
        next(stream)
        second = pool.submit(graph.invoke, "Two", THREAD)
        time.sleep(0.3)
        list(stream)
    assert [message.text for message in second.result()["messages"]] == ["One", "ok", "Two", "ok"]
