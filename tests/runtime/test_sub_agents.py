"""An agent that a tool runs: its time, its end, and its usage."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent as create_stock_agent
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from unfray import ChatAgent, ThreadStore, create_agent, create_roleplay
from unfray.cli import build
from unfray.cli.flags import AgentFlags, MemoryFlags, ModelFlags
from unfray.runtime.tool_watch import DefaultTimeout
from unfray.testing import ScriptedModel, call

LIMIT = 0.02
QUESTION = {"messages": [("user", "Look it up")]}


@pytest.fixture
def spend(monkeypatch):
    """The watch's clock moves only by this, which then gives the watch time to look at it."""
    now = [0.0]
    monkeypatch.setattr("unfray.runtime.tool_watch.time", SimpleNamespace(monotonic=lambda: now[0]))

    def advance(seconds):
        now[0] += seconds
        time.sleep(0.1)

    return advance


def look(number: int) -> str:
    """Look something up."""
    return f"Found {number}"


def as_tool(sub_agent, form, ended=None):
    def research() -> str:
        try:
            return sub_agent.invoke(QUESTION)["messages"][-1].text
        finally:
            ended and ended.set()

    async def aresearch() -> str:
        try:
            return (await sub_agent.ainvoke(QUESTION))["messages"][-1].text
        finally:
            ended and ended.set()

    forms = {"func": research} if form == "sync" else {"coroutine": aresearch}
    return StructuredTool.from_function(name="research", description="Research.", **forms)


def result_of(state):
    return next(message.text for message in state["messages"] if message.type == "tool")


def researcher(spend, seconds, rounds):
    def reply(messages):
        spend(seconds)
        done = sum(message.type == "tool" for message in messages)
        return call("look", number=done) if done < rounds else "The report"

    return ScriptedModel(reply)


@pytest.mark.parametrize("form", ["sync", "async"])
def test_the_default_timeout_does_not_cut_off_a_sub_agent(run, store, spend, form):
    tool = as_tool(create_agent(researcher(spend, 100 * LIMIT, 1), [look]), form)
    model = ScriptedModel([call("research"), "Done"])
    graph = create_agent(model, [tool], checkpointer=store, tool_timeout=DefaultTimeout(LIMIT))
    assert result_of(run(graph, "Go")) == "The report"


def test_nor_one_with_a_thread_of_its_own(run, store, spend):
    def research() -> str:
        """Research."""
        return ChatAgent(model=researcher(spend, 100 * LIMIT, 1), tools=[look]).step("Look it up").msg.text

    model = ScriptedModel([call("research"), "Done"])
    graph = create_agent(model, [research], checkpointer=store, tool_timeout=DefaultTimeout(LIMIT))
    assert result_of(run(graph, "Go")) == "The report"


def test_any_graph_gets_the_default_timeout_anew_with_each_step(invoke, spend):
    tool = as_tool(create_stock_agent(researcher(spend, 0.8 * LIMIT, 3), [look]), "sync")
    graph = create_agent(ScriptedModel([call("research"), "Done"]), [tool], tool_timeout=DefaultTimeout(LIMIT))
    assert result_of(invoke(graph, "Go")) == "The report"


def test_the_default_timeout_still_ends_a_tool_that_hangs_after_its_sub_agent(invoke, spend):
    released = threading.Event()

    def research() -> str:
        """Research."""
        create_agent(ScriptedModel(["The report"])).invoke("Look it up")
        spend(2 * LIMIT)
        return str(released.wait(30))

    graph = create_agent(ScriptedModel([call("research"), "Done"]), [research], tool_timeout=DefaultTimeout(LIMIT))
    assert "timed out" in result_of(invoke(graph, "Go"))
    released.set()


@pytest.mark.parametrize("create", [create_agent, create_stock_agent])
@pytest.mark.parametrize("form", ["sync", "async"])
def test_a_timeout_that_was_chosen_holds_and_stops_the_sub_agent(run, store, spend, form, create):
    given_up, ended = threading.Event(), threading.Event()

    def slow(messages):
        spend(2 * LIMIT)
        given_up.wait(30)
        return call("look", number=len(messages))

    def conclude(_):
        given_up.set()
        return "Done"

    inner = ScriptedModel(slow)
    tool = as_tool(create(inner, [look]), form, ended)
    graph = create_agent(ScriptedModel([call("research"), conclude]), [tool], checkpointer=store, tool_timeout=LIMIT)
    assert "timed out" in result_of(run(graph, "Go"))
    assert ended.wait(30)
    assert len(inner.requests) == 1


async def test_a_cancel_reaches_a_sub_agent_on_a_thread_of_its_own(store):
    asked, cancelled, ended = threading.Event(), threading.Event(), threading.Event()

    def slow(messages):
        asked.set()
        cancelled.wait(30)
        return call("look", number=len(messages))

    def research() -> str:
        """Research."""
        try:
            return create_agent(inner, [look], checkpointer=store).invoke("Hi", {"configurable": {"thread_id": "sub"}})
        finally:
            ended.set()

    inner = ScriptedModel(slow)
    task = asyncio.create_task(create_agent(ScriptedModel([call("research")]), [research]).ainvoke("Go"))
    await asyncio.to_thread(asked.wait, 30)
    task.cancel()
    await asyncio.wait([task])
    cancelled.set()
    assert await asyncio.to_thread(ended.wait, 30)
    assert len(inner.requests) == 1


@pytest.mark.parametrize("saver", [ThreadStore, InMemorySaver])
@pytest.mark.parametrize("approvals", [1, 3])
def test_usage_is_the_same_with_approvals_inside_a_sub_agent_as_without(run, saver, approvals):
    def usage(approve):
        script = [*(call("look", number=number) for number in range(approvals)), "The report"]
        tool = as_tool(create_agent(ScriptedModel(script), [look], approve=approve), "sync")
        graph = create_agent(ScriptedModel([call("research"), "Done"]), [tool], checkpointer=checkpointer)
        state = run(graph, "Go", thread=str(approve))
        for _ in range(approvals if approve else 0):
            state = run(graph, Command(resume="approve"), thread=str(approve))
        return state["usage"]

    checkpointer = saver()
    assert usage(["look"]) == (unpaused := usage([]))
    assert unpaused["calls"] == approvals + 3
    if saver is ThreadStore:
        assert [info.usage["total_tokens"] for info in checkpointer.threads()] == [unpaused["total_tokens"]] * 2
        checkpointer.close()


@pytest.mark.parametrize(("flags", "is_default"), [({}, True), ({"tool_timeout": 60}, False)])
def test_the_command_and_a_play_tell_the_default_from_a_chosen_timeout(monkeypatch, store, flags, is_default):
    chosen = []
    monkeypatch.setattr("unfray.nodes.tools.ToolWatch.seconds_left", lambda watch: chosen.append(watch._seconds) or 1)
    monkeypatch.setattr(build, "open_model", lambda _: ScriptedModel([call("look", number=1), "Done"]))
    agent = build.open_agent(AgentFlags(**flags), {"look": look}, MemoryFlags(), ModelFlags(), store)
    agent.invoke("Go", {"configurable": {"thread_id": "t"}})
    model = ScriptedModel(["Instruction: Look.", call("look", number=1), "Found it."])
    create_roleplay(model, assistant_tools=[look], with_task_specify=False, max_rounds=1, **flags).invoke("Look it up")
    assert len(chosen) >= 2
    assert {isinstance(seconds, DefaultTimeout) for seconds in chosen} == {is_default}
