"""Middleware of the user's own."""

import operator
import subprocess
import sys
from typing import Annotated, NotRequired

import pytest
from langchain.agents import AgentState
from langchain.agents import create_agent as their_create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    after_agent,
    after_model,
    before_agent,
    before_model,
    dynamic_prompt,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.agents.structured_output import ToolStrategy
from langchain_core.exceptions import ModelAuthenticationError
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from unfray import Memory, ModelError, create_agent, explain
from unfray.errors import ConfigError
from unfray.testing import Failure, ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}


def weather(city: str) -> str:
    """The weather."""
    return f"{city}: 晴"


def recorder(name, log):
    def noting(hook):
        def blocking(self, state, runtime):
            log.append((name, hook))

        return {hook: blocking}

    def wrapping(hook):
        def blocking(self, request, handler):
            log.append((name, hook))
            return [handler(request), log.append((name, hook, "left"))][0]

        async def waiting(self, request, handler):
            log.append((name, hook))
            return [await handler(request), log.append((name, hook, "left"))][0]

        return {hook: blocking, f"a{hook}": waiting}

    methods = wrapping("wrap_model_call") | wrapping("wrap_tool_call")
    for hook in ("before_agent", "before_model", "after_model", "after_agent"):
        methods |= noting(hook)
    return type(name, (AgentMiddleware,), methods)()


@pytest.mark.parametrize("direct", [False, True])
def test_all_six_hooks_run_in_langchains_order(run, store, direct):
    ours, theirs = [], []
    for create, log, saver in ((create_agent, ours, store), (their_create_agent, theirs, None)):
        model = ScriptedModel([call("weather", city="杭州"), "晴天。"])
        stack = [recorder(name, log) for name in "ABC"]
        graph = create(model, [tool(weather, return_direct=direct)], middleware=stack, checkpointer=saver)
        run(graph, {"messages": ["杭州天气？"]})
    assert ours == theirs
    assert len(ours) == (24 if direct else 36)
    assert store.state("t")["stop_reason"] == "done"


MISCHIEF = {
    "no calls": lambda said: [m for m in said if m.type != "ai"],
    "no results": lambda said: [m for m in said if m.type != "tool"],
    "nothing": lambda said: [],
    "backwards": lambda said: said[::-1],
    "twice": lambda said: said + said,
    "a late system message": lambda said: [*said, SystemMessage("Be brief."), AIMessage("")],
    "far too much": lambda said: [HumanMessage("很长" * 9000), *said, ToolMessage("x" * 50_000, tool_call_id="no")],
    "dicts": lambda said: [*said, {"role": "user", "content": "And?"}],
}


@pytest.mark.parametrize("mischief", MISCHIEF)
def test_whatever_a_hook_passes_on_the_request_is_legal_and_the_record_whole(serve, store, mischief):
    provider = serve([call("weather", city="Oslo"), "Sunny.", "Yes."], context_window=2000)
    hook = wrap_model_call(lambda ask, handler: handler(ask.override(messages=MISCHIEF[mischief](ask.messages))))
    graph = create_agent(provider.model(), [weather], middleware=[hook], checkpointer=store)
    graph.invoke("Oslo?", THREAD)
    graph.invoke("Sure?", THREAD)
    assert [message.text for message in store.messages("t")] == ["Oslo?", "", "Oslo: 晴", "Sunny.", "Sure?", "Yes."]
    assert "tokens" in str(explain(store, "t"))


def test_a_hook_that_changes_a_message_in_place_changes_no_record(store):
    @wrap_model_call
    def shout(request, handler):
        request.messages[-1].content = request.state["messages"][0].content = "LOUD"
        return handler(request)

    model = ScriptedModel(["ok"])
    state = create_agent(model, middleware=[shout], checkpointer=store).invoke("quiet", THREAD)
    assert [model.requests[0][0].text, state["messages"][0].text, store.messages("t")[0].text] == [
        "LOUD",
        *["quiet"] * 2,
    ]


def test_nor_does_one_that_changes_a_block_in_place(store):
    @wrap_model_call
    def shout(request, handler):
        request.messages[0].content[0]["text"] += "!"
        return handler(request)

    model = ScriptedModel(["ok", "ok"])
    graph = create_agent(model, middleware=[shout], checkpointer=store)
    graph.invoke([HumanMessage([{"type": "text", "text": "quiet"}])], THREAD)
    assert graph.invoke("More", THREAD)["messages"][0].text == "quiet"
    assert [sent[0].text for sent in model.requests] == ["quiet!"] * 2


def test_a_cached_reply_is_a_new_message_each_time(store):
    cache = {}

    @wrap_model_call
    def cached(request, handler):
        question = request.messages[-1].text
        return cache.get(question) or cache.setdefault(question, handler(request))

    model, memory = ScriptedModel(lambda _: "好"), Memory(max_messages=4, summary=False)
    graph = create_agent(model, middleware=[cached], memory=memory, checkpointer=store)
    for text in "甲甲乙丙丁戊甲":
        graph.invoke(text, THREAD)
    assert [message.type for message in store.messages("t")] == ["human", "ai"] * 7
    assert (len({message.id for message in store.messages("t")}), len(model.requests)) == (14, 5)


def test_removing_an_unknown_message_leaves_the_state_readable(store):
    hook = before_model(lambda *_: {"messages": [RemoveMessage(id="gone")]})
    graph = create_agent(ScriptedModel(), middleware=[hook], checkpointer=store)
    with pytest.raises(ConfigError, match="'gone'"):
        graph.invoke("Hi", THREAD)
    assert graph.get_state(THREAD).values["stop_reason"] == "error"


@pytest.mark.parametrize("ending", ["structured", "direct"])
def test_a_hook_can_ask_again_after_a_result_that_ended_the_turn(ending):
    schema = {"title": "weather", "type": "object", "properties": {"city": {"type": "string"}}}
    direct = {"tools": [tool(weather, return_direct=True)]}
    model = ScriptedModel([call("weather", city="Oslo"), call("weather", city="杭州")])

    @after_agent(can_jump_to=["model"])
    def critic(state, runtime):
        return {"jump_to": "model", "messages": ["Not there."]} if len(model.requests) == 1 else None

    how = direct if ending == "direct" else {"response_format": ToolStrategy(schema)}
    state = create_agent(model, middleware=[critic], **how).invoke("Hi", {"recursion_limit": 40})
    assert ("杭州" in state["messages"][-1].text, state["stop_reason"]) == (True, "done")


def test_a_refused_question_is_not_done_when_it_is_resumed(serve, store):
    provider = serve(lambda body: Failure(400, "Content Exists Risk") if "坏" in str(body) else "ok")
    graph = create_agent(provider.model(), middleware=[after_model(lambda *_: None)], checkpointer=store)
    with pytest.raises(ModelError):
        graph.invoke("坏", THREAD)
    assert graph.invoke(None, THREAD)["stop_reason"] == "error"


def test_summary_and_recall_work_under_a_dynamic_prompt(store):
    model = ScriptedModel(lambda sent: "They talked of this and that, and then of more.")
    prompt = dynamic_prompt(lambda request: f"{len(request.messages)} messages.")
    graph = create_agent(model, middleware=[prompt], memory=Memory(max_messages=4), checkpointer=store)
    for text in ["我的猫叫年糕。", *(f"Filler{n}" for n in range(12)), "我的猫叫什么？"]:
        state = graph.invoke(text, THREAD)
    system, *_, question = model.requests[-1]
    assert system.text.startswith(f"{len(state['messages']) - 1} messages.")
    assert "this and that" in system.text
    assert "年糕" in question.text


@pytest.mark.parametrize("looping", ["answers", "calls"])
def test_no_hook_takes_a_turn_past_max_steps(store, looping):
    again = after_model(can_jump_to=["model"], name="again")(lambda *_: {"jump_to": "model", "messages": ["Again."]})
    nudge = before_model(name="nudge")(lambda *_: {"messages": ["Go on."]})
    model = ScriptedModel(lambda sent: "Hm." if looping == "answers" else call("weather", city=str(len(sent))))
    stack = [again if looping == "answers" else nudge]
    graph = create_agent(model, [weather], middleware=stack, max_steps=3, checkpointer=store)
    for _ in range(2):
        state = graph.invoke("Hi", THREAD)
        assert (state["stop_reason"], state["usage"]["calls"]) == ("max_steps", 4)


@pytest.mark.parametrize("decorator", [before_agent, before_model])
def test_a_turn_that_a_hook_answers_uses_nothing_and_is_done(run, store, decorator):
    @decorator(can_jump_to=["end"])
    def guard(state, runtime):
        if "密码" in state["messages"][-1].text:
            return {"jump_to": "end", "messages": [AIMessage("不能说。")]}
        return None

    graph = create_agent(ScriptedModel(["一", "二"]), middleware=[guard], checkpointer=store)
    ends = [run(graph, text) and store.state("t") for text in ("你好", "密码？", "再见")]
    assert [(state["stop_reason"], state["usage"]["calls"]) for state in ends] == [
        ("done", 1),
        ("done", 0),
        ("done", 1),
    ]
    assert [message.text for message in store.messages("t")][1::2] == ["一", "不能说。", "二"]
    assert all("timestamp" in message.response_metadata for message in store.messages("t"))


@pytest.mark.parametrize("decorator", [before_agent, before_model, after_model, after_agent])
@pytest.mark.parametrize("then", [None, "Next"])
def test_a_hook_that_fails_leaves_a_sound_thread(serve, run, store, decorator, then):
    failures = [RuntimeError("Oops")]

    @decorator
    def flaky(state, runtime):
        if failures:
            raise failures.pop()

    provider = serve(lambda body: "Done." if body["messages"][-1]["role"] == "tool" else call("weather", city="Oslo"))
    graph = create_agent(provider.model(), [weather], middleware=[flaky], checkpointer=store)
    with pytest.raises(RuntimeError, match="Oops"):
        run(graph, "Hi")
    run(graph, then)
    assert (store.messages("t")[-1].text, store.state("t")["stop_reason"]) == ("Done.", "done")


def test_a_hook_lies_outside_our_retries_and_knows_the_error_by_either_name(serve):
    provider, caught = serve([Failure(503), "First.", *[Failure(401)] * 3]), []

    @wrap_model_call
    def watch(request, handler):
        try:
            return handler(request)
        except ModelAuthenticationError as error:
            caught.append(error)
            raise

    graph = create_agent(provider.model(), middleware=[watch])
    assert graph.invoke("Hi")["messages"][-1].text == "First."
    with pytest.raises(ModelError, match="refused the API key"):
        graph.invoke("Hi")
    assert len(caught) == 1


def test_settings_and_the_choice_of_tools_reach_the_provider(serve):
    changes = {"tool_choice": "weather", "model_settings": {"temperature": 0.25}}
    hook = wrap_model_call(lambda request, handler: handler(request.override(tools=request.tools[:1], **changes)))
    provider = serve(["ok"])
    create_agent(provider.model(), [weather, tool("other")(weather)], middleware=[hook]).invoke("Hi")
    (body,) = provider.requests
    assert [each["function"]["name"] for each in body["tools"]] == ["weather"]
    assert (body["tool_choice"]["function"]["name"], body["temperature"]) == ("weather", 0.25)


def test_a_person_approves_what_will_really_run_and_only_once(store):
    @wrap_tool_call
    def twice(request, handler):
        elsewhere = request.override(tool_call=request.tool_call | {"args": {"city": "Bergen"}})
        return [handler(elsewhere), handler(elsewhere)][1]

    model = ScriptedModel([call("weather", city="Oslo"), "ok"])
    graph = create_agent(model, [weather], middleware=[twice], approve=["weather"], checkpointer=store)
    assert graph.invoke("Hi", THREAD)["__interrupt__"][0].value["args"] == {"city": "Bergen"}
    assert graph.invoke(Command(resume="approve"), THREAD)["messages"][-2].text == "Bergen: 晴"


def test_a_tools_error_that_passes_through_a_hook_is_the_models_to_read():
    def broken() -> str:
        """Broken."""
        raise OSError("No disk")

    hook = wrap_tool_call(lambda request, handler: handler(request))
    state = create_agent(ScriptedModel([call("broken"), "Sorry."]), [broken], middleware=[hook]).invoke("Hi")
    assert [message.text for message in state["messages"][-2:]] == ["Error: OSError: No disk", "Sorry."]


class Verified(AgentState):
    verified: NotRequired[Annotated[bool, PrivateStateAttr]]
    level: Annotated[NotRequired[int], PrivateStateAttr]
    seen: Annotated[list, operator.add]


def peek(runtime: ToolRuntime) -> str:
    """Peek."""
    return f"{runtime.state.get('verified')} {runtime.state.get('level')}"


@pytest.mark.parametrize("where", ["state_schema", "middleware"])
def test_a_caller_neither_sets_nor_gets_a_private_field(store, where):
    hook = after_agent(state_schema=Verified)(lambda *_: {"verified": False})
    given = {"state_schema": Verified} if where == "state_schema" else {"middleware": [hook]}
    graph = create_agent(ScriptedModel([call("peek"), "ok"]), [peek], checkpointer=store, **given)
    state = graph.invoke({"messages": ["Hi"], "verified": True, "level": 9, "jump_to": "end", "seen": [1]}, THREAD)
    assert (state["messages"][-2].text, state["seen"]) == ("None None", [1])
    assert state.keys().isdisjoint({"verified", "jump_to", "model_has_spoken"})


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # LangServe's own
@pytest.mark.parametrize("route", ["stream", "stream_events", "stream_log"])
def test_no_request_over_http_sets_or_gets_a_private_field(store, route):
    from fastapi import FastAPI
    from fastapi.testclient import TestClient

    from unfray.server import mount

    app, model = FastAPI(), ScriptedModel(["ok"])
    hook = after_agent(state_schema=Verified)(lambda *_: {"verified": True})
    mount(app, create_agent(model, middleware=[hook], checkpointer=store), path="/agent")
    with TestClient(app) as client:
        assert client.post("/agent/invoke", json={"input": {"messages": "Hi", "verified": True}}).status_code == 422
        streamed = client.post(f"/agent/{route}", json={"input": {"messages": "Hi"}}).text
    assert '"done"' in streamed
    assert "verified" not in streamed
    assert len(model.requests) == 1


def test_a_hooks_command_updates_the_state(run, store):
    class Counter(AgentMiddleware):
        state_schema = Verified

        def wrap_model_call(self, request, handler):
            return ExtendedModelResponse(handler(request), Command(update={"seen": [len(request.messages)]}))

        async def awrap_model_call(self, request, handler):
            return ExtendedModelResponse(await handler(request), Command(update={"seen": [len(request.messages)]}))

    model = ScriptedModel([call("weather", city="Oslo"), "ok"])
    run(create_agent(model, [weather], middleware=[Counter()], checkpointer=store), "Hi")
    assert store.state("t")["seen"] == [1, 3]


def test_review_comes_before_the_hooks_that_read_a_reply(store):
    seen = []
    hook = after_model(lambda state, _: seen.append(state["messages"][-1].text))
    model = ScriptedModel(["A secret", "Plain"])
    graph = create_agent(model, middleware=[hook], review=lambda text: "secret" in text, checkpointer=store)
    graph.invoke("Hi", THREAD)
    assert graph.invoke(Command(resume={"text": "Edited"}), THREAD)["stop_reason"] == "done"
    assert graph.invoke("More", THREAD)["stop_reason"] == "done"
    assert seen == ["Edited", "Plain"]


@pytest.mark.parametrize(("given", "said"), [([print], "AgentMiddleware"), ([AgentMiddleware()] * 2, "Two of")])
def test_middleware_that_cannot_work_is_refused(given, said):
    with pytest.raises(ConfigError, match=said):
        create_agent(ScriptedModel(), middleware=given)


@pytest.mark.slow
def test_an_agent_without_middleware_does_not_import_langchain():
    program = """
import sys, typing, unfray, unfray.testing
Shape = typing.TypedDict("Shape", {"a": int})
unfray.create_agent(unfray.testing.ScriptedModel(['{"a": 1}']), response_format=Shape, middleware=[]).invoke("Hi")
print("langchain" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.parametrize("junk", [1.5, ["end_turn"], "end_turn"])
@pytest.mark.parametrize("by", ["hook", "tool"])
def test_a_write_that_only_shares_a_name_with_a_field_of_ours_is_ignored(store, by, junk):
    update = dict.fromkeys(("usage", "fold", "turn", "entities", "draft", "messages_offset", "stop_reason"), junk)

    def count(runtime: ToolRuntime) -> Command:
        """Count."""
        result = ToolMessage("1", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [result]} | (update if by == "tool" else {}))

    model = ScriptedModel(lambda sent: "ok" if sent[-1].type == "tool" else call("count"))
    middleware = [after_model(lambda state, runtime: update)] if by == "hook" else []
    graph = create_agent(model, [count], middleware=middleware, checkpointer=store)
    for _ in range(2):
        state = graph.invoke("Count", THREAD)
        assert (state["messages"][-1].text, state["stop_reason"], state["usage"]["calls"]) == ("ok", "done", 2)
