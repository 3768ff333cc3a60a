"""A cancel stops the run and is raised, wherever it lands and whoever swallows it, and what was shown is kept."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from unfray import StopReason, ThreadStore, create_agent
from unfray.graphs import compile_graph
from unfray.runtime.step import node
from unfray.runtime.turn import Turn
from unfray.sync_bridge import shielded
from unfray.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "t"}}
WAYS = {
    "ainvoke": lambda graph: graph.ainvoke("Talk", THREAD),
    "values": lambda graph: read(graph.astream("Talk", THREAD, stream_mode="values")),
    "messages": lambda graph: read(graph.astream("Talk", THREAD, stream_mode="messages")),
    "events": lambda graph: read(graph.astream_events("Talk", THREAD)),
}


class Deaf(BaseChatModel):
    """Says a word, swallows a cancel as `asyncio.wait_for` can on Python 3.11, and goes on talking or falls silent."""

    waiting: Any
    silent: bool
    streaming: bool = True
    words_after: int = 0

    @property
    def _llm_type(self):
        return "deaf"

    def _generate(self, *_, **__):
        raise NotImplementedError

    async def _astream(self, *_, **__):
        yield ChatGenerationChunk(message=AIMessageChunk("First"))
        await swallow_a_cancel(self.waiting)
        if self.silent:
            await swallow_a_cancel(self.waiting)
            await asyncio.Event().wait()
        for _ in range(100):
            self.words_after += 1
            yield ChatGenerationChunk(message=AIMessageChunk(" more"))


async def swallow_a_cancel(waiting):
    with suppress(asyncio.CancelledError):
        waiting.set()
        await asyncio.Event().wait()


async def read(stream):
    async with aclosing(stream):
        return [item async for item in stream]


async def cancel(work, waiting):
    task = asyncio.ensure_future(work)
    await waiting.wait()
    task.cancel()
    await asyncio.wait([task], timeout=30)
    assert task.cancelled()


@pytest.mark.parametrize("silent", [False, True])
@pytest.mark.parametrize("way", WAYS)
async def test_a_run_stops_though_its_model_swallows_the_cancel(store, way, silent):
    model = Deaf(waiting=asyncio.Event(), silent=silent)
    graph = create_agent(model, checkpointer=store)
    await cancel(WAYS[way](graph), model.waiting)
    state = (await graph.aget_state(THREAD)).values
    assert (model.words_after <= 1, state["stop_reason"]) == (True, StopReason.CANCELLED)
    if way in ("messages", "events"):
        assert (state["messages"][-1].text, state["messages"][-1].response_metadata["interrupted"]) == ("First", True)


@pytest.mark.parametrize("way", WAYS)
async def test_no_step_follows_a_users_own_node_that_swallows_the_cancel(store, way):
    waiting, ran = asyncio.Event(), []

    async def deaf(state):
        await swallow_a_cancel(waiting)
        return {"messages": ["Still here"]}

    builder = StateGraph(MessagesState).add_sequence([deaf, ("after", ran.append)]).add_edge(START, "deaf")
    await cancel(WAYS[way](compile_graph(builder, store)), waiting)
    assert ran == []


async def test_a_cancel_that_lands_while_the_turn_is_closed_is_raised_afterwards(store, monkeypatch):
    closing, closed, close = asyncio.Event(), [], Turn.close

    async def slowly(*args):
        closing.set()
        await asyncio.sleep(0.05)
        closed.append(await close(*args))

    monkeypatch.setattr(Turn, "close", slowly)
    await cancel(create_agent(ScriptedModel(["Done."]), checkpointer=store).ainvoke("Hi", THREAD), closing)
    assert (len(closed), store.state("t")["stop_reason"]) == (1, "done")


async def test_a_timeout_around_tidying_up_is_still_a_timeout():
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await shielded(asyncio.sleep(0.01))


@pytest.mark.parametrize("saver", [InMemorySaver, ThreadStore])
@pytest.mark.parametrize("way", ["ainvoke", "messages"])
async def test_however_soon_after_a_node_returns_the_cancel_lands_its_answer_is_kept_once(saver, way):
    for turns_of_the_loop in range(12):
        returning = asyncio.Event()

        async def answer(state, step, returning=returning):
            returning.set()
            return {"messages": [("assistant", "Yes")]}

        builder = StateGraph(MessagesState).add_node("answer", node(answer)).add_edge(START, "answer")
        graph = compile_graph(builder, saver())
        task = asyncio.create_task(WAYS[way](graph))
        await returning.wait()
        for _ in range(turns_of_the_loop):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        said = (await graph.ainvoke("Again", THREAD))["messages"]
        assert (task.cancelled(), [message.text for message in said]) == (True, ["Talk", "Yes", "Again", "Yes"])
        await graph.checkpointer.adelete_thread("t")
