"""The OpenAI-compatible routes, through the stock client."""

import json
import time

import httpx
import openai
import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware, wrap_model_call
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from unfray import create_agent
from unfray.server import create_app
from unfray.testing import Failure, Raw, Reply, ScriptedModel, call
from unfray.tools import agent_tool

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")  # LangServe's own

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}
both_ways = pytest.mark.parametrize("stream", [False, True])


@wrap_model_call
async def passing(request, handler):
    return await handler(request)


@pytest.fixture
def pay():
    def pay(to: str) -> str:
        """Pay someone."""
        pay.paid.append(to)
        return f"Paid {to}"

    pay.paid = []
    return pay


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def test_only_the_agents_are_models(site, chat):
    client = chat(site([])).client
    assert ([model.id for model in client.models.list()], client.models.retrieve("agent").id) == (["agent"], "agent")
    with pytest.raises(openai.NotFoundError) as caught:
        client.chat.completions.create(model="writer", messages=[{"role": "user", "content": "Hi"}])
    assert (caught.value.code, caught.value.param) == ("model_not_found", "model")


@both_ways
def test_text_images_reasoning_and_usage(agent_site, chat, stream):
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 64},
        "completion_tokens_details": {"reasoning_tokens": 12},
    }
    said = {"role": "assistant", "content": "一只猫。", "reasoning_content": "Whiskers."}
    chunks = [{"choices": [{"index": 0, "delta": said, "finish_reason": "stop"}]}, {"choices": [], "usage": usage}]
    whole = {"choices": [{"index": 0, "message": said, "finish_reason": "stop"}], "usage": usage}
    client = chat(agent_site([Raw(events=chunks) if stream else Raw(whole)]), stream=stream)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    client.say([{"type": "text", "text": "这是什么？"}, image], stream_options={"include_usage": True})
    (choice,) = client.completion.choices
    assert (choice.message.content, choice.message.reasoning_content) == ("一只猫。", "Whiskers.")
    assert (choice.finish_reason, client.completion.usage.model_dump(exclude_none=True)) == ("stop", usage)
    assert agent_site.provider.requests[0]["messages"][-1]["content"][1] == image


@both_ways
@pytest.mark.parametrize("finish", ["length", "content_filter"])
def test_a_cut_answer_says_so(agent_site, chat, stream, finish):
    client = chat(agent_site([Reply("Half of", finish=finish)]), stream=stream)
    assert (client.say("Hi"), client.completion.choices[0].finish_reason) == ("Half of", finish)


@pytest.mark.parametrize("middleware", [[], [passing]])
def test_the_operators_caps_hold(agent_site, chat, pay, middleware):
    def script(body):
        return call("pay", to=str(len(body["messages"]))) if "tools" in body else "Enough."

    client = chat(agent_site(script, [pay], {"max_tokens": 100}, max_steps=2, middleware=middleware))
    more = {"max_steps": 50, "base_url": "http://127.0.0.1:1", "config": {"configurable": {"max_steps": 50}}}
    assert client.say("Pay", max_tokens=9000, temperature=0.3, stop="END", extra_body=more) == "Enough."
    first = agent_site.provider.requests[0]
    assert (len(pay.paid), first["max_tokens"], first["temperature"], first["stop"]) == (2, 100, 0.3, ["END"])
    client.say("Again", max_completion_tokens=7)
    last = agent_site.provider.requests[-1]
    assert (last["max_tokens"], "temperature" in last) == (7, False)


def test_the_cap_on_steps_counts_the_clients_tools(agent_site, chat):
    url = agent_site(lambda body: call("weather", day=len(body["messages"])) if "tools" in body else "No.", max_steps=2)
    client = chat(url, tools=[WEATHER])
    assert [client.say("Weather?"), client.give_results("Rain"), client.give_results("Sun")] == [None, None, "No."]


@both_ways
@pytest.mark.parametrize("middleware", [[], [passing]])
def test_the_clients_tools_go_back_to_it_and_ours_run_here(agent_site, chat, store, pay, stream, middleware):
    mixed = Reply("Both.") + call("weather", city="杭州") + call("pay", to="Bob") + call("weather", city="Oslo")
    url = agent_site([call("pay", to="Ann"), mixed, "Rain there.", "Rainy.", "Bye."], [pay], middleware=middleware)
    client = chat(url, stream=stream, tools=[WEATHER], system="Be brief.")
    assert (client.say("Go"), client.completion.choices[0].finish_reason) == ("Both.", "tool_calls")
    cities = [json.loads(each["function"]["arguments"])["city"] for each in client.messages[-1]["tool_calls"]]
    assert (cities, offered(agent_site.provider.requests[0])) == (["杭州", "Oslo"], ["pay", "weather"])
    assert [client.give_results("Rain", ""), client.regenerate(), client.say("Thanks")] == [
        "Rain there.",
        "Rainy.",
        "Bye.",
    ]
    (thread,) = store.threads()
    said = [message.text for message in store.messages(thread.id)]
    assert said == ["Go", "", "Paid Ann", "Both.", "Rain", "Paid Bob", "", "Rainy.", "Thanks", "Bye."]
    assert (pay.paid, agent_site.provider.requests[-1]["messages"][0]["content"]) == (["Ann", "Bob"], "Be brief.")


def test_a_missing_result_is_refused_and_a_new_message_closes_the_call(agent_site, chat, store):
    client = chat(agent_site([call("weather", n=1) + call("weather", n=2), "Fine."]), tools=[WEATHER])
    client.say("Go")
    with pytest.raises(openai.BadRequestError, match="needs its result"):
        client.give_results("Only one")
    client.messages.pop()
    assert (client.say("Never mind"), len(store.threads())) == ("Fine.", 1)


def test_a_message_after_the_results_keeps_our_own_tool_rounds(agent_site, chat, store, pay):
    client = chat(agent_site([call("pay", to="Ann"), call("weather"), "Seen."], [pay]), tools=[WEATHER])
    client.say("Go")
    client.messages.append(
        {"role": "tool", "tool_call_id": client.messages[-1]["tool_calls"][0]["id"], "content": "Map"}
    )
    client.say("Here is its picture")
    said = [message.text for message in store.messages(client.thread_id)]
    assert said == ["Go", "", "Paid Ann", "", "Map", "Here is its picture", "Seen."]


def test_tool_choice_and_a_tool_with_the_name_of_ours(agent_site, chat, pay):
    theirs = {"type": "function", "function": {"name": "pay"}}
    url = agent_site([call("weather"), "Plain.", call("pay", to="Ann")], [pay])
    chat(url).say("One", tools=[WEATHER, theirs], tool_choice={"type": "function", "function": {"name": "weather"}})
    chat(url).say("Two", tools=[WEATHER], tool_choice="none")
    (client := chat(url)).say("Three", tools=[theirs])
    seen = [(offered(request), request.get("tool_choice")) for request in agent_site.provider.requests]
    assert seen == [(["weather"], "required"), (["pay"], None), (["pay"], None)]
    assert (client.completion.choices[0].finish_reason, pay.paid) == ("tool_calls", [])


def test_a_sub_agent_gets_nothing_of_the_request(agent_site, chat, store):
    inner = ScriptedModel(["Inner words."])
    helper = agent_tool(create_agent(inner), name="helper", description="Helps.")
    client = chat(agent_site([call("helper", task="Look"), "Outer."], [helper]), system="Rhyme.", stream=True)
    assert client.say("Go", tools=[WEATHER]) == "Outer."
    assert ("Rhyme" in str(inner.requests), sum(each.calls for each in store.usage())) == (False, 3)


@both_ways
@pytest.mark.parametrize("by_middleware", [False, True])
@pytest.mark.slow
def test_an_approval_is_asked_in_words_and_the_next_message_decides(
    agent_site, chat, store, pay, stream, by_middleware
):
    script = [Reply("I will pay.") + call("pay", to="Ann"), "Paid.", "Paid her.", call("pay", to="Bob"), "Not paid."]
    asking = {"middleware": [HumanInTheLoopMiddleware({"pay": True})]} if by_middleware else {"approve": ["pay"]}
    client = chat(agent_site([*script, "One.", "Two.", "Three."], [pay], **asking), stream=stream, window=5)
    asked = client.say("Pay Ann")
    assert asked.startswith("I will pay.\n\nI need your approval")
    assert ('pay {"to": "Ann"}' in asked, pay.paid) == (True, [])
    assert (client.say("Yes, please!"), client.regenerate(), pay.paid) == ("Paid.", "Paid her.", ["Ann"])
    assert "需要你的批准" in client.say("现在请你把这笔钱也付给我的朋友，他的名字叫鲍勃，谢谢你")
    assert (client.say("同意，但是只付一半"), pay.paid) == ("Not paid.", ["Ann"])
    assert "只付一半" in agent_site.provider.requests[-1]["messages"][-1]["content"]
    for text in ("a", "b", "c"):
        client.say(text)
    (thread,) = store.threads()
    assert [m.text[:7] for m in store.messages(thread.id) if m.type == "human"] == ["Pay Ann", "现在请你把这笔", *"abc"]


@pytest.mark.parametrize(
    ("answer", "approves"),
    [*((each, True) for each in ("y", "OK.", "yes go ahead", "好的，请执行吧", "可以！", " Approve "))]
    + [(each, False) for each in ("no", "yes?", "not ok", "不同意", "不可以", "yesterday", "yes 5", "please", "好吗")],
)
def test_only_a_plain_yes_approves(agent_site, chat, pay, answer, approves):
    url = agent_site([call("pay", to="Ann"), "Done."], [pay], approve=["pay"])
    client = chat(url, headers={"X-Thread-Id": "t"}, window=1)
    client.say("Pay Ann")
    assert (client.say(answer), bool(pay.paid)) == ("Done.", approves)


def test_a_yes_counts_only_for_the_call_that_was_shown(agent_site, chat, pay):
    url = agent_site(
        [call("pay", to="Ann"), call("pay", to="Ann"), call("pay", to="Eve"), "Fine."], [pay], approve=["pay"]
    )
    first, second = chat(url), chat(url)
    assert first.say("Pay") != second.say("Pay")
    assert "Eve" in first.say("yes")
    assert (first.regenerate(), pay.paid) == ("Fine.", ["Ann"])


@pytest.mark.parametrize("window", [2, 3, 4, 5, None])
def test_decisions_that_a_window_cuts_off_stay_out_of_the_thread(agent_site, chat, store, pay, window):
    answers = [
        f"This is answer {number}, which is long enough to be known again by itself, as most are. " * 2
        for number in range(6)
    ]
    script = [answers[0], call("pay", to="Ann"), call("pay", to="Bob"), *answers[1:]]
    client = chat(agent_site(script, [pay], approve=["pay"]), window=window)
    for text in ("Fact", "Pay", "no, my name is Zed", "yes"):
        client.say(text)
    client.regenerate()
    for text in "abc":
        client.say(text)
    (thread,) = store.threads()
    assert [m.text for m in store.messages(thread.id) if m.type == "human"] == ["Fact", "Pay", *"abc"]
    assert (pay.paid, "system" in [m["role"] for r in agent_site.provider.requests for m in r["messages"]]) == (
        ["Bob"],
        False,
    )


@pytest.mark.parametrize("headers", [None, {"X-OpenWebUI-Chat-Id": "c"}])
def test_the_answer_to_an_earlier_decision_is_regenerated(agent_site, chat, store, pay, headers):
    script = [call("pay", to="Ann"), "Paid.", "Welcome.", "Bye.", "Paid her.", "Again welcome."]
    client = chat(agent_site(script, [pay], approve=["pay"]), headers=headers)
    for text in ("Pay", "yes", "Thanks", "Goodbye"):
        client.say(text)
    client.edit(2, "yes")
    client.say("Thank you")
    said = [message.text for message in store.messages(client.thread_id)]
    assert said == ["Pay", "", "Paid Ann", "Paid her.", "Thank you", "Again welcome."]
    assert (pay.paid, len(store.threads())) == (["Ann"], 1 if headers else 2)


def test_a_lone_yes_approves_only_what_this_client_was_shown(agent_site, chat, pay):
    url = agent_site([call("pay", to="Ann"), call("pay", to="Eve")], [pay], approve=["pay"])
    httpx.post(f"{url}/agent/invoke", json={"input": "Pay", "config": {"configurable": {"thread_id": "t"}}})
    client = chat(url, headers={"X-Thread-Id": "t"}, window=1)
    assert ("Ann" in client.say("ok"), pay.paid) == (True, [])
    assert "Eve" in client.say("yes")
    assert ("Eve" in client.say("yes", extra_headers={"x-stainless-retry-count": "1"}), pay.paid) == (True, ["Ann"])


def test_a_lone_message_that_is_sent_again_after_a_failure_runs_no_tool_twice(agent_site, chat, store, pay):
    url = agent_site(["Hello.", call("pay", to="Ann"), Failure(402, "Insufficient balance"), "Paid."], [pay])
    client = chat(url, headers={"X-Thread-Id": "t"}, window=1)
    client.say("Hi")
    with pytest.raises(openai.InternalServerError):
        client.say("Pay")
    assert (client.send(), pay.paid, store.info("t").turns) == ("Paid.", ["Ann"], 2)


def test_a_limit_in_the_operators_extra_body_holds_too(agent_site, chat):
    chat(agent_site(["Hi"], model_options={"extra_body": {"max_completion_tokens": 100}})).say("Hi", max_tokens=9000)
    assert {value for name, value in agent_site.provider.requests[0].items() if name.startswith("max_")} == {100}


def test_an_app_keeps_its_own_handlers_and_routes(host, store):
    app, started = create_app({}, store), []
    app.router.on_startup.append(lambda: started.append(True))
    app.get("/v1/own")(lambda: "mine")
    url = host(app)
    assert (httpx.get(f"{url}/v1/own").json(), started) == ("mine", [True])
    assert [list(httpx.get(f"{url}{path}").json()) for path in ("/v1/embeddings", "/other")] == [["error"], ["detail"]]


@pytest.mark.slow
def test_a_question_of_the_operators_own_is_asked_too(agent_site, chat):
    def ask_city() -> str:
        """Ask."""
        return interrupt("Which city?")

    client = chat(agent_site([call("ask_city"), lambda body: body["messages"][-1]["content"]], [ask_city]))
    assert ("Which city?" in client.say("Weather"), client.say("Oslo")) == (True, "Oslo")


@both_ways
def test_what_is_held_for_review_is_not_shown(agent_site, chat, stream):
    client = chat(agent_site(["The code is 1234.", "No."], review=lambda text: "1234" in text), stream=stream)
    assert "1234" not in client.say("The code?") + client.say("approve")


def test_the_middleware_also_guards_a_request_for_a_title(agent_site, chat):
    url = agent_site(["A title"], middleware=[PIIMiddleware("email")])
    assert chat(url).say("### Task:\nTitle for: ann@example.com") == "A title"
    assert "ann@example.com" not in str(agent_site.provider.requests)


class Pet(BaseModel):
    name: str
    legs: int


@both_ways
def test_response_format(agent_site, chat, store, stream):
    url = agent_site(['{"name": "Mochi"}', 'Here:\n```json\n{"name": "Mochi", "legs": 4}\n```', '{"a": 1}', "Prose."])
    client = chat(url, stream=stream)
    shape = {"type": "json_schema", "json_schema": {"name": "Pet", "schema": Pet.model_json_schema(), "strict": True}}
    assert Pet.model_validate_json(client.say("My cat", response_format=shape)) == Pet(name="Mochi", legs=4)
    assert (client.say("More", response_format={"type": "json_object"}), client.say("Plain")) == ('{"a": 1}', "Prose.")
    assert len(store.threads()) == 1


def test_a_schemas_patterns_are_shown_and_never_run(agent_site, chat):
    schema = {"type": "object", "properties": {"pattern": {"type": "string", "pattern": "^(a+)+$"}}}
    answer = json.dumps({"pattern": "a" * 60 + "!"})
    shape = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    assert chat(agent_site([answer])).say("Go", response_format=shape) == answer
    assert "(a+)+" in str(agent_site.provider.requests[0]["response_format"])


@both_ways
def test_failures_have_openais_shape_and_are_not_retried(agent_site, chat, store, stream):
    url = agent_site(lambda _: Failure(401, "Incorrect API key"), app={"api_keys": ["right"]})
    with pytest.raises(openai.AuthenticationError) as caught:
        chat(url, "wrong", stream=stream).say("Hi")
    assert caught.value.code == "invalid_api_key"
    with pytest.raises(openai.InternalServerError) as caught:
        chat(url, "right", stream=stream).say("Hi")
    assert (caught.value.status_code, caught.value.code, len(store.threads())) == (502, "auth", 1)


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "system", "content": "Only"}]}, "messages"),
        ({"messages": [{"role": "user", "content": ""}]}, "messages"),
        ({"messages": [{"role": "remove", "id": "x"}]}, "messages.0.role"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "/x"}}]}]}, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": 3}]}]}, "messages"),
        ({"n": 2}, "n"),
        ({"temperature": 9}, "temperature"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [WEATHER, WEATHER]}, "tools"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 5}}}}, "response_format"),
    ],
)
def test_a_bad_request_names_its_field(agent_site, store, body, param):
    usual = {"model": "agent", "messages": [{"role": "user", "content": "Hi"}]}
    response = httpx.post(f"{agent_site([])}/v1/chat/completions", content=json.dumps(usual | body))
    error = response.json()["error"]
    assert (response.status_code, error["type"], error["param"]) == (400, "invalid_request_error", param)
    assert store.threads() == []


def test_a_stream_that_breaks_ends_with_an_error(agent_site, chat):
    broken = Raw(events=[{"choices": [{"index": 0, "delta": {"content": "Half"}}]}], broken=True)
    with pytest.raises(openai.APIError):
        chat(agent_site([broken]), stream=True).say("Hi")


@pytest.mark.parametrize("earlier", [[], ["One", "First."]])
@pytest.mark.slow
def test_a_client_that_leaves_stops_its_run_and_comes_back_to_its_thread(agent_site, chat, store, earlier):
    client = chat(agent_site([*earlier[1:], Reply("word " * 100, delay=0.2), "Third."]))
    for text in earlier[:1]:
        client.say(text)
    client.messages.append({"role": "user", "content": "Two"})
    with client.client.chat.completions.create(model="agent", messages=client.messages, stream=True) as chunks:
        seen = next(text for chunk in chunks if (text := chunk.choices[0].delta.content))
    client.messages.append({"role": "assistant", "content": seen})
    while "unfray_runs_in_progress 0" not in httpx.get(str(client.client.base_url.join("/metrics"))).text:
        time.sleep(0.05)
    client.say("Three")
    (thread,) = store.threads()
    *before, stopped, question, answer = [message.text for message in store.messages(thread.id)]
    assert (before, question, answer, len(stopped) < 400) == ([*earlier, "Two"], "Three", "Third.", True)


def test_any_graph_over_messages_is_a_model(host, chat, store):
    def echo(state):
        return {"messages": [("assistant", " | ".join(message.text for message in state["messages"]))]}

    graph = StateGraph(MessagesState).add_node(echo).add_edge(START, "echo")
    client = chat(host(create_app({"agent": graph}, store)), system="Old", stream=True)
    assert client.say("a") == "Old | a"
    client.system = "New"
    assert client.say("b") == "New | a | Old | a | b"
    with pytest.raises(openai.BadRequestError, match="takes no tools"):
        client.say("c", tools=[WEATHER])
