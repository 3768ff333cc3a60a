import asyncio
from functools import reduce
from operator import add

import pytest
from langchain.agents import create_agent as langchain_agent
from langchain.agents.middleware import before_model
from langchain.agents.structured_output import ToolStrategy
from langgraph.types import Command
from pydantic import BaseModel

from unfray import create_agent
from unfray.testing import Reply, ScriptedModel, call
from unfray.tools import agent_tool

THREAD = {"configurable": {"thread_id": "t"}}


def pay(to: str) -> str:
    """Pay someone."""
    return f"Paid {to}"


def boss_of(clerk, store):
    model = ScriptedModel([call("clerk", task="付钱给安"), "Done."])
    return create_agent(model, [agent_tool(clerk, "Pays people.")], checkpointer=store)


@pytest.mark.parametrize("answer", ["approve", {"decisions": [{"type": "approve"}]}])
def test_its_approvals_and_usage_are_the_callers(run, store, answer):
    model = ScriptedModel([call("pay", to="安"), "付好了。"])
    boss = boss_of(create_agent(model, [pay], approve=["pay"], name="clerk"), store)
    run(boss, "Pay")
    assert boss.get_state(THREAD).interrupts[0].value["args"] == {"to": "安"}
    run(boss, Command(resume=answer))
    assert [message.text for message in store.messages("t")] == ["Pay", "", "付好了。", "Done."]
    assert [message.text for message in model.requests[0]] == ["付钱给安"]
    assert store.state("t")["usage"]["calls"] == 4


@pytest.mark.parametrize("nested", [False, True])
def test_pauses_are_shown_and_decided_in_the_order_of_their_calls(run, store, nested):
    names = [str(number) for number in range(12)]
    model = ScriptedModel([reduce(add, (call("pay", to=name) for name in names)), "ok"])
    clerk = create_agent(model, [pay], approve=["pay"], name="clerk", checkpointer=None if nested else store)
    graph = boss_of(clerk, store) if nested else clerk
    assert [pause.value["args"]["to"] for pause in run(graph, "Pay")["__interrupt__"]] == names
    run(graph, Command(resume={"decisions": [{"type": "approve" if name == "2" else "reject"} for name in names]}))
    assert [message.text for message in model.requests[-1] if "Paid" in message.text] == ["Paid 2"]


def test_an_answer_that_was_cut_short_says_so(invoke, store):
    invoke(boss_of(create_agent(ScriptedModel([Reply("付", finish="length")]), name="clerk"), store), "Pay")
    assert store.messages("t")[2].text == "付\n[The agent stopped early: length.]"


@pytest.mark.parametrize("create", [create_agent, langchain_agent])
def test_a_structured_response_is_the_answer(invoke, store, create):
    class Receipt(BaseModel):
        to: str

    response_format = ToolStrategy(Receipt, tool_message_content="Noted.")
    clerk = create(ScriptedModel([call("Receipt", to="安")]), response_format=response_format, name="clerk")
    invoke(boss_of(clerk, store), "Pay")
    assert store.messages("t")[2].text == '{"to":"安"}'


@pytest.mark.parametrize("create", [create_agent, langchain_agent])
def test_the_callers_model_is_told_that_there_was_no_answer(invoke, create):
    leave = before_model(can_jump_to=["end"], name="Leave")(lambda *_: {"jump_to": "end"})
    clerk = agent_tool(langchain_agent(ScriptedModel(), middleware=[leave], name="clerk"), "Pays people.")
    boss = create(ScriptedModel([call("clerk", task="Pay"), "Done."]), [clerk])
    result = invoke(boss, {"messages": "Pay"})["messages"][2]
    assert (result.status, result.text) == ("error", "The agent gave no answer (done).")


async def test_it_stops_with_the_caller(store):
    began, ended = asyncio.Event(), asyncio.Event()

    async def wait() -> str:
        """Wait."""
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    boss = boss_of(create_agent(ScriptedModel([call("wait")]), [wait], name="clerk"), store)
    task = asyncio.create_task(boss.ainvoke("Pay", THREAD))
    await began.wait()
    task.cancel()
    await asyncio.wait([task])
    await ended.wait()
    assert (await boss.ainvoke("Never mind", THREAD))["messages"][-1].text == "Done."
