"""The Responses API, for users who named a model and not an API."""

import pytest
from pydantic import BaseModel

from unfray import create_agent


def item_ids(request):
    return [item["id"].partition("_")[0] for item in request["input"] if "id" in item]


def test_replies_are_strings_and_their_items_still_go_back(providers, weather, store, run):
    graph = create_agent(providers.model("responses"), [weather], checkpointer=store)
    run(graph, "Q: The weather?")
    state = run(graph, "Q: Thanks.")
    assert [message.content for message in state["messages"] if message.type == "ai"] == ["", "Noted.", "Noted."]
    assert item_ids(providers.requests[-1]) == ["rs", "fc", "rs", "msg"]
    assert providers.requests[-1]["input"][-2]["content"][0]["text"] == "Noted."
    assert providers.refused == []


@pytest.mark.parametrize(("at", "change"), [(1, {"tool_calls": []}), (3, {"content": "Edited since."})])
def test_a_reply_that_was_changed_goes_back_without_its_items(providers, weather, at, change):
    graph = create_agent(providers.model("responses"), [weather])
    messages = graph.invoke("Q: The weather?")["messages"]
    messages[at] = messages[at].model_copy(update=change)
    graph.invoke({"messages": [*messages, "Q: Thanks."]})
    assert item_ids(providers.requests[-1]) == (["rs", "msg"] if at == 1 else ["rs", "fc"])
    assert providers.refused == []


def test_a_refusal_is_a_string_too_and_is_no_finished_answer(providers):
    answer = providers.apis["/responses"]

    def refuse(body):
        reply = answer(body)
        reply["output"][1]["content"] = [{"type": "refusal", "refusal": "I cannot."}]
        return reply

    providers.apis["/responses"] = refuse
    state = create_agent(providers.model("responses")).invoke("Hi")
    assert (state["messages"][-1].content, state["stop_reason"]) == ("I cannot.", "content_filter")


def test_a_user_who_chose_the_api_gets_its_blocks(providers):
    state = create_agent(providers.model("responses", use_responses_api=True)).invoke("Hi")
    assert [block["type"] for block in state["messages"][-1].content] == ["reasoning", "text"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("openai/gpt-5.6-luna", {}),
        ("gpt-5-6", {}),
        ("gpt-5.2-pro-2025-12-11", {}),
        ("gpt-5.1-codex-max", {}),
        ("o3-pro", {}),
        ("codex-mini-latest", {}),
        ("gpt-5.5", {"reasoning_effort": "high"}),
        ("gpt-5", {"reasoning": {"effort": "low"}}),
    ],
)
def test_models_that_need_the_api_are_given_it(providers, weather, name, options):
    state = create_agent(providers.model(name, **options), [weather]).invoke("Q: The weather?")
    assert state["messages"][-1].content == "Noted."
    assert item_ids(providers.requests[-1]) == ["rs", "fc"]


@pytest.mark.parametrize("status", [400, 403, 405, 422, 500, 501, 503])
def test_a_relay_may_refuse_the_api_in_any_way(providers, weather, status):
    providers.refuse("/responses", "field messages is required", status)
    state = create_agent(providers.model("responses"), [weather]).invoke("Q: The weather?")
    assert state["messages"][-1].content == "Noted."
    assert providers.requests[-1]["tools"]


def test_a_direct_call_needs_no_more_of_a_relay_than_chat_completions(providers):
    del providers.apis["/responses"]
    assert providers.model("responses").invoke("Hi").content == "Noted."


def test_a_relay_that_takes_the_reasoning_option_on_chat_completions_is_sent_it_there(providers):
    del providers.apis["/responses"]
    state = create_agent(providers.model("some-model", reasoning={"effort": "low"})).invoke("Hi")
    assert (state["messages"][-1].content, providers.requests[-1]["reasoning"]) == ("Noted.", {"effort": "low"})


class Forecast(BaseModel):
    sky: str


def test_the_responses_api_is_given_the_schema_as_its_text_format(providers, run):
    state = run(create_agent(providers.model("responses", verbosity="low"), response_format=Forecast), "Hi")
    text = providers.requests[0]["text"]
    assert (text["format"]["schema"], text["verbosity"]) == (Forecast.model_json_schema(), "low")
    assert state["structured_response"] == Forecast(sky="clear")


def test_what_the_responses_api_refuses_is_learnt(providers, run):
    graph = create_agent(providers.model("responses", top_p=0.5))
    run(graph, "Hi")
    providers.refused.clear()
    run(graph, "Hi")
    assert providers.refused == []
    assert "input" in providers.requests[-1]


def test_a_relay_without_the_responses_api_is_sent_chat_completions(providers, weather, run):
    del providers.apis["/responses"]
    graph = create_agent(providers.model("responses"), [weather])
    run(graph, "Q: The weather?")
    providers.refused.clear()
    assert run(graph, "Q: The weather?")["messages"][2].text.startswith("Clear")
    assert providers.refused == []
    assert providers.requests[-1]["tools"]


@pytest.mark.parametrize(
    "options", [{"use_responses_api": False}, {"seed": 1}, {"model_kwargs": {"modalities": ["text"]}}]
)
def test_chat_completions_stay_where_an_option_asks_for_them(providers, options):
    create_agent(providers.model("responses", **options)).invoke("Hi")
    assert "messages" in providers.requests[0]


def test_chat_completions_stay_where_such_an_option_is_bound(providers):
    create_agent(providers.model("responses").bind(seed=1)).invoke("Hi")
    assert providers.requests[0]["seed"] == 1
