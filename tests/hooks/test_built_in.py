"""LangChain's own middleware."""

import asyncio
from contextlib import suppress

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    LLMToolSelectorMiddleware,
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    before_agent,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from unfray import Memory, create_agent
from unfray.graphs import compile_graph
from unfray.nodes import AgentState, agent_node
from unfray.testing import Failure, Reply, ScriptedModel, call

EMAIL = "mei.lin@example.com"
THREAD = {"configurable": {"thread_id": "t"}}


def as_mei(thread):
    return {"configurable": {"thread_id": thread, "user_id": "mei"}}


def pay(to: str) -> str:
    """Pay someone."""
    return f"Paid {to}"


def address_book() -> str:
    """Look up the address."""
    return f"The landlord's address is {EMAIL} ."


def echoing(sent):
    """Its summaries and ledgers repeat all that they read."""
    last = sent[-1].text
    if "<text>" in last:
        return '{"entities": []}'
    if "<conversation>" in last:
        return "They spoke of an address. " + (EMAIL if EMAIL in last else "")
    if last.endswith("Look it up"):
        return call("address_book")
    if last.endswith("Search"):
        return call("search_history", query="address example.com")
    return f"Write to the address {EMAIL} ." if last.endswith("Make one up") else "ok"


def leaks(model):
    return [sent for sent in model.requests if EMAIL in str(sent)]


@pytest.mark.parametrize("first", [f"My address is {EMAIL} .", "Look it up", "Make one up"])
@pytest.mark.parametrize("kept_in", ["store", "other", "client"])
def test_what_pii_removed_does_not_come_back(store, first, kept_in):
    model, saver = ScriptedModel(echoing), InMemorySaver() if kept_in == "other" else store
    pii = PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)
    memory = Memory(max_messages=4, entities=True, scope="thread" if kept_in == "other" else "user")
    graph, history = create_agent(model, [address_book], middleware=[pii], memory=memory, checkpointer=saver), []
    first_ids = set()
    for text in [first, *(f"Filler{n}" for n in range(6)), "Search", "What is the address?"]:
        history = [*history, text] if kept_in == "client" else [text]
        history.append(("assistant", graph.invoke(history, as_mei("t"))["messages"][-1].text))
        if saver is store:
            first_ids.add(store.messages("t")[0].id)
    assert "[REDACTED_EMAIL]" in model.requests[-1][-1].text
    if saver is store:
        graph.invoke("What is the address?", as_mei("other"))
        assert "[REDACTED_EMAIL]" in model.requests[-1][-1].text
        assert EMAIL not in str(store.messages("t"))
        assert (store.info("t").turns, len(first_ids)) == (9, 1)  # the history was never read as an edit
    assert leaks(model) == []


def test_a_blocked_message_neither_jams_its_thread_nor_reaches_another(run, store):
    model, pii = ScriptedModel(echoing), PIIMiddleware("email", strategy="block")
    graph = create_agent(model, middleware=[pii], memory=Memory(scope="user"), checkpointer=store)
    graph = graph.with_config(configurable={"user_id": "mei"})
    run(graph, "Hello")
    with pytest.raises(PIIDetectionError):
        run(graph, f"My address is {EMAIL} .")
    run(graph, "What is my address?", "other")
    run(graph, "What is my address?")
    assert [message.text for message in store.messages("t")] == ["Hello", "ok", "What is my address?", "ok"]
    assert leaks(model) == []


def test_a_block_takes_out_all_that_it_would_block_and_nothing_else(store):
    pii = PIIMiddleware("email", strategy="block")
    graph = create_agent(ScriptedModel(echoing), [address_book], middleware=[pii], checkpointer=store)
    before = graph.invoke("Look it up", THREAD)["messages"]
    with pytest.raises(PIIDetectionError):
        graph.invoke([f"Write to {EMAIL} .", "And to bo@example.org ."], THREAD)
    assert store.messages("t") == before


@pytest.mark.parametrize("strategy", ["redact", "block"])
@pytest.mark.parametrize("fails", [False, True])
def test_a_turn_that_never_reaches_the_pii_hook_leaks_nothing(run, store, strategy, fails):
    @before_agent(can_jump_to=["end"])
    def guard(state, runtime):
        if "密码" in state["messages"][-1].text:
            assert not fails
            return {"jump_to": "end", "messages": [("assistant", "不能说。")]}
        return None

    model, stack = ScriptedModel(echoing), [PIIMiddleware("email", strategy=strategy), guard]
    graph = create_agent(model, middleware=stack, memory=Memory(scope="user"), checkpointer=store)
    graph = graph.with_config(configurable={"user_id": "mei"})
    with suppress(AssertionError):
        run(graph, f"我的邮箱 {EMAIL} 的密码是什么？")
    run(graph, "我的邮箱是什么？", "other")
    assert ("[REDACTED_EMAIL]" in model.requests[-1][-1].text, leaks(model)) == (strategy == "redact", [])


def test_a_tools_error_is_redacted_before_it_is_streamed(store):
    def find() -> str:
        """Find."""
        raise KeyError(EMAIL)

    pii = PIIMiddleware("email", apply_to_tool_results=True)
    graph = create_agent(ScriptedModel([call("find"), "ok"]), [find], middleware=[pii], checkpointer=store)
    streamed = str(list(graph.stream("Go", THREAD, stream_mode=["messages", "updates", "values"])))
    assert ("KeyError: '[REDACTED_EMAIL]'" in streamed, EMAIL in streamed) == (True, False)


@pytest.mark.parametrize("strategy", ["redact", "block"])
@pytest.mark.parametrize("as_node", [agent_node, lambda agent: agent])
def test_in_a_parent_graph_it_neither_leaks_nor_jams(store, as_node, strategy):
    model, pii = ScriptedModel(echoing), PIIMiddleware("email", strategy=strategy)
    agent = create_agent(model, middleware=[pii], memory=Memory(scope="user", entities=True))
    graph = compile_graph(StateGraph(AgentState).add_node("agent", as_node(agent)).add_edge(START, "agent"), store)
    with suppress(PIIDetectionError):
        graph.invoke(f"My address is {EMAIL} .", as_mei("t"))
    assert graph.invoke("What is my address?", as_mei("t"))["messages"][-1].text == "ok"
    assert (leaks(model), EMAIL in str(store.messages("t"))) == ([], False)


async def test_a_reply_that_is_to_be_redacted_is_neither_streamed_nor_kept_on_a_cancel(store):
    model = ScriptedModel([Reply(f"Write to {EMAIL} today."), Reply(f"{EMAIL} " * 50, delay=0.02)])
    graph = create_agent(model, middleware=[PIIMiddleware("email", apply_to_output=True)], checkpointer=store)

    async def read():
        return "".join([message.text async for message, _ in graph.astream("Hi", THREAD, stream_mode="messages")])

    assert await read() == "Write to [REDACTED_EMAIL] today."
    task = asyncio.create_task(read())
    while len(model.requests) < 2:
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    assert "example" not in str(store.messages("t"))


@pytest.mark.parametrize("asker", ["theirs", "ours"])
def test_a_list_of_decisions_answers_either_kind_of_approval(run, store, asker):
    model = ScriptedModel([call("pay", to="Ann") + call("pay", to="Bo") + call("pay", to="Cy"), "ok"])
    how = {"middleware": [HumanInTheLoopMiddleware({"pay": True})]} if asker == "theirs" else {"approve": ["pay"]}
    graph = create_agent(model, [pay], checkpointer=store, **how)
    run(graph, "Pay them")
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"to": "梅"}}}
    run(graph, Command(resume={"decisions": [{"type": "reject", "message": "Not Ann."}, edit, {"type": "approve"}]}))
    results = [message.text for message in store.messages("t") if message.type == "tool"]
    assert ["Not Ann." in results[0], results[1].endswith("Paid 梅"), results[2]] == [True, True, "Paid Cy"]
    assert (store.state("t")["stop_reason"], store.state("t")["usage"]["calls"]) == ("done", 2)


@pytest.mark.parametrize("wrong", ["approve", {"decisions": []}, {"decisions": [{"type": "maybe"}]}])
def test_a_decision_that_their_hook_cannot_read_can_be_given_again(run, store, wrong):
    model, hook = ScriptedModel([call("pay", to="Ann"), "ok"]), HumanInTheLoopMiddleware({"pay": True})
    graph = create_agent(model, [pay], middleware=[hook], checkpointer=store)
    run(graph, "Pay Ann")
    with pytest.raises((TypeError, ValueError)):
        run(graph, Command(resume=wrong))
    run(graph, Command(resume={"decisions": [{"type": "approve"}]}))
    assert store.messages("t")[-2].text == "Paid Ann"


def test_a_paused_result_shows_the_calls_that_finished(store):
    model = ScriptedModel([call("pay", to="Ann") + call("address_book")])
    state = create_agent(model, [pay, address_book], approve=["pay"], checkpointer=store).invoke("Pay", THREAD)
    assert (state["messages"][-1].name, state["stop_reason"]) == ("address_book", "paused")


def test_too_few_decisions_leave_the_calls_waiting(store):
    model = ScriptedModel([call("pay", to="Ann") + call("pay", to="Bo"), "ok"])
    graph = create_agent(model, [pay], approve=["pay"], checkpointer=store)
    graph.invoke("Pay them", THREAD)
    with pytest.raises(ValueError, match="There are 2, not 1"):
        graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert graph.invoke(Command(resume={"decisions": [{"type": "approve"}] * 2}), THREAD)["stop_reason"] == "done"


def test_a_new_message_in_place_of_a_decision_runs_nothing(serve, store):
    provider, hook = serve([call("pay", to="Ann"), "ok"]), HumanInTheLoopMiddleware({"pay": True})
    graph = create_agent(provider.model(), [pay], middleware=[hook], checkpointer=store)
    assert graph.invoke("Pay Ann", THREAD)["stop_reason"] == "paused"
    state = graph.invoke("Forget it", THREAD)
    assert state["messages"][-1].text == "ok"
    assert state["messages"][2].text.startswith("Not run")


@pytest.mark.parametrize("failures", [2, 3])
def test_a_tool_is_retried_and_may_end_the_run(run, store, failures):
    tries = []

    def flaky() -> str:
        """Flaky."""
        tries.append(1)
        return str(1 // (len(tries) > failures))

    retry = ToolRetryMiddleware(max_retries=2, initial_delay=0, on_failure="error")
    graph = create_agent(ScriptedModel([call("flaky"), "ok"]), [flaky], middleware=[retry], checkpointer=store)
    if failures == 3:
        with pytest.raises(ZeroDivisionError):
            run(graph, "Go")
    run(graph, "Go on")
    assert (len(tries), store.messages("t")[-1].text) == (3, "ok")


def test_the_fallback_model_gets_a_request_that_fits_its_own_window(serve, run, store):
    first, spare = serve(lambda _: Failure(401)), serve(["Spare."], context_window=1000)
    store.append("t", [(role, "很长的话。" * 100) for role in ["user", "assistant"] * 5])
    run(create_agent(first.model(), middleware=[ModelFallbackMiddleware(spare.model())], checkpointer=store), "Hi")
    assert store.messages("t")[-1].text == "Spare."


@pytest.mark.parametrize(
    "limit", [ModelCallLimitMiddleware(run_limit=2), ToolCallLimitMiddleware(run_limit=1, exit_behavior="end")]
)
def test_call_limits_end_each_run(serve, run, store, limit):
    provider = serve(lambda body: call("pay", to=str(len(body["messages"]))))
    graph = create_agent(provider.model(), [pay], middleware=[limit], checkpointer=store)
    for runs in (1, 2):
        run(graph, "Pay")
        assert (len(provider.requests), store.state("t")["stop_reason"]) == (2 * runs, "done")
        assert "limit" in store.messages("t")[-1].text


def test_the_to_do_list_is_kept(serve, run, store):
    todos = [{"content": "买票", "status": "pending"}]
    provider = serve([call("write_todos", todos=todos), "好。"])
    run(create_agent(provider.model(), middleware=[TodoListMiddleware()], checkpointer=store), "安排行程")
    assert store.state("t")["todos"] == todos
    assert "write_todos" in str(provider.requests[0]["messages"][0])


def test_only_selected_tools_are_offered(serve):
    provider = serve(['{"tools": ["pay"]}', "ok"])
    create_agent(provider.model(), [pay, address_book], middleware=[LLMToolSelectorMiddleware()]).invoke("Pay Ann")
    assert [each["function"]["name"] for each in provider.requests[-1]["tools"]] == ["pay"]


def test_their_summary_and_ours_leave_a_sound_thread(serve, store):
    provider = serve(lambda _: "They talked of this and that, and then of more.")
    theirs = SummarizationMiddleware(provider.model(), trigger=("messages", 6), keep=("messages", 2))
    graph = create_agent(provider.model(), middleware=[theirs], memory=Memory(max_messages=6), checkpointer=store)
    for turn in range(12):
        assert graph.invoke(f"Turn {turn}", THREAD)["stop_reason"] == "done"
    assert store.messages("t")[-2].text == "Turn 11"
    assert "holds 1 thread" in store.check()
