"""Rare inputs to a run, and rare ways for it to end."""

import asyncio
import signal
import threading
import time
from typing import Annotated

import pytest
from langchain_core.messages import RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, StateUpdate

from unfray import ChatAgent, Memory, create_agent
from unfray.errors import ConfigError, InputError
from unfray.graphs import compile_graph
from unfray.runs import run_of
from unfray.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}


def pay(to: str) -> str:
    """Pay someone."""
    return f"Paid {to}"


async def test_a_tool_that_cancels_itself_fails_alone():
    async def give_up() -> str:
        """Give up."""
        raise asyncio.CancelledError

    state = await create_agent(ScriptedModel([call("give_up"), "It failed."]), [give_up]).ainvoke("Go")
    assert "cancelled from within" in state["messages"][2].text and state["stop_reason"] == "done"


def test_a_response_lists_the_calls_of_a_turn_that_outgrew_its_window():
    def reply(sent):
        if "<conversation>" in sent[-1].text:
            return "The assistant has paid several people, one after another. " * 3
        return call("pay", to=f"{next(numbers)} {'and friends ' * 30}") if len(model.requests) < 20 else "Done."

    numbers, model = iter(range(99)), ScriptedModel(reply)
    agent = ChatAgent(model=model, tools=[pay], memory=Memory(max_tokens=1500))
    calls = agent.step("Pay them all.").info["tool_calls"]
    assert agent.graph.get_state({"configurable": {"thread_id": agent.thread_id}}).values["messages_offset"]
    assert len(calls) == next(numbers) > 10


def test_temporary_is_true_or_false(store):
    graph = create_agent(ScriptedModel(), memory=Memory(scope="user"), checkpointer=store)
    with pytest.raises(ConfigError, match="temporary is True or False, not 'no'"):
        graph.invoke("Hi", {"configurable": {"thread_id": "t", "user_id": "mei", "temporary": "no"}})
    assert store.threads() == []


def test_removing_a_message_that_is_not_there_is_refused(store):
    graph = create_agent(ScriptedModel(["Hello."]), checkpointer=store)
    graph.invoke("Hi", THREAD)
    with pytest.raises(InputError, match="no message 'absent'"):
        graph.invoke({"messages": [RemoveMessage(id="absent"), "Again"]}, THREAD)
    assert len(store.messages("t")) == 2


@pytest.mark.parametrize(
    "decision",
    [{"type": "edit", "edited_action": {"name": "steal", "args": {"to": "Eve"}}}, {"type": "edit", "args": "Eve"}],
)
def test_an_edit_that_names_another_tool_or_has_no_arguments_runs_nothing(store, decision):
    graph = create_agent(ScriptedModel([call("pay", to="Bo"), "Done."]), [pay], approve=["pay"], checkpointer=store)
    graph.invoke("Pay Bo", THREAD)
    assert "cannot be read" in str(graph.invoke(Command(resume=decision), THREAD)["__interrupt__"])
    assert graph.invoke(Command(resume="approve"), THREAD)["messages"][2].text == "Paid Bo"


async def test_async_updates_and_history(store):
    graph = create_agent(ScriptedModel(["Hello."]), checkpointer=store)
    await graph.ainvoke("Hi", THREAD)
    await graph.abulk_update_state(THREAD, [[StateUpdate({"messages": [("assistant", "P.S.")]}, "model")]])
    history = [state.values["messages"][-1].text async for state in graph.aget_state_history(THREAD)]
    assert history == ["P.S.", "Hello."]


def test_an_input_that_a_reducer_refuses_does_not_jam_the_thread(store, caplog):
    def only_positive(old, new):
        return old + 1 // (new > 0) * new

    class State(MessagesState):
        total: Annotated[int, only_positive]

    builder = StateGraph(State).add_node("reply", lambda _: {"messages": [("assistant", "Noted.")]})
    graph = compile_graph(builder.add_edge(START, "reply"), store)
    with pytest.raises(ZeroDivisionError):
        graph.invoke({"messages": ["Bad"], "total": -1}, THREAD)
    assert graph.invoke({"messages": ["Good"], "total": 2}, THREAD)["total"] == 2
    assert "cannot be applied and is dropped" in caplog.text


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="Windows cannot send the signal.")
def test_ctrl_c_tells_a_streamed_step_to_stop_before_the_run_waits_for_it(store):
    def wait(_, config):
        time.sleep(0.3)  # Python misses a signal that comes just as the main thread begins to wait
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        was_told.append(run_of(config).cancelled.wait(30))

    was_told = []
    graph = compile_graph(StateGraph(MessagesState).add_node(wait).add_edge(START, "wait"), store)
    with pytest.raises(KeyboardInterrupt):
        list(graph.stream("Go", THREAD, stream_mode="messages"))
    assert was_told == [True] and signal.getsignal(signal.SIGINT) is signal.default_int_handler
