"""Each family, through its own client library, against a server that enforces its rules."""

import pytest

from unfray import Memory, create_agent

SMALL_TALK = "Q: Here is some more about the garden, the roof and the neighbours. " * 14


@pytest.mark.parametrize("run", ["invoke", "astream"], indirect=True)
@pytest.mark.slow
def test_a_long_thread_is_never_refused(providers, family, weather, store, run):
    def agent(name):
        options = {"system_prompt": "Be kind.", "checkpointer": store, "max_steps": 2}
        return create_agent(providers.model(name), [weather], memory=Memory(max_tokens=2500), **options)

    graph, others = agent(family), [agent(other) for other in providers.families if other != family]
    run(graph, "Q: My locker code is 7391. How is the weather?")
    for other in others:
        assert run(other, "Q: And the weather now?")["stop_reason"] == "done"
    assert run(graph, "Q: And the weather now?")["stop_reason"] == "done"
    for _ in range(9):
        state = run(graph, SMALL_TALK)
    assert state["summary"]

    assert run(graph, "Q: What is my locker code, and the weather?")["messages"][-1].text == "Noted."
    assert "7391" in str(providers.requests[-1])
    state = run(graph, "Q: Look it up for ever.")
    assert (state["stop_reason"], state["messages"][-1].text) == ("max_steps", "Noted.")
    for each in (graph, others[0], graph):
        assert [message.type for message in run(each, "Q: The weather?")["messages"][-3:]] == ["ai", "tool", "ai"]
    assert providers.refused == []


def test_a_temperature_is_kept_within_the_providers_limits(providers, family):
    expected = {"anthropic": None, "kimi": None, "mistral": 1.5, "mistral relayed": 1.5}.get(family, 1.8)
    create_agent(providers.model(family).bind(temperature=1.8)).invoke("Hi")
    (request,) = providers.requests
    assert request.get("options", request).get("temperature") == expected
    assert providers.refused == []


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("kimi-k2.6", {}),
        ("kimi-k2-0905-preview", {"temperature": 1}),
        ("moonshotai/Kimi-K2.5", {"temperature": 1.2}),
        ("anthropic:claude-sonnet-4-5-20250929", {"temperature": 1}),
        ("anthropic/claude-4.7-opus", {}),
    ],
)
def test_sampling_limits_go_by_the_version_and_the_host(providers, name, sent):
    penalty = {"presence_penalty": 1} if name == "kimi-k2.6" else {}
    create_agent(providers.model(name, temperature=1.2, **penalty)).invoke("Hi")
    assert {field: value for field, value in providers.requests[0].items() if field == "temperature"} == sent
    assert providers.refused == []


def test_tools_that_are_bound_to_the_model_stand_beside_the_agents(providers, family, weather):
    def clock() -> str:
        """The time."""

    graph = create_agent(providers.model(family).bind_tools([clock, weather]), [weather], max_steps=1)
    assert graph.invoke("Q: The weather?")["messages"][2].text.startswith("Clear")
    names = [[tool.get("function", tool)["name"] for tool in request["tools"]] for request in providers.requests]
    assert names == [["weather", "clock"], ["clock"]]


@pytest.mark.parametrize("family", ["anthropic", "deepseek", "responses", "kimi", "minimax"])
def test_reasoning_goes_back_with_the_result_of_a_call_and_is_no_part_of_the_answer(providers, family, weather, run):
    state = run(create_agent(providers.model(family), [weather]), "Q: The weather?")
    assert ("rs_" if family == "responses" else "Let me see.") in str(providers.requests[1])
    assert [message.text for message in state["messages"] if message.type == "ai"] == ["", "Noted."]


def test_ollama_is_told_the_window_and_the_length_of_the_answer(providers):
    model = providers.model("ollama", context_window=16_000, max_tokens=300)
    create_agent(model).invoke("Hi")
    create_agent(model.bind(max_tokens=50, seed=7)).invoke("Hi")
    first, second = (request["options"] for request in providers.requests)
    assert first == {"num_ctx": 16_000, "num_predict": 300}
    assert second == {"num_ctx": 16_000, "num_predict": 50, "seed": 7}


@pytest.mark.parametrize(("name", "kind"), [("gemini-3-flash", "string"), ("qwen-plus", None)])
def test_only_gemini_is_given_a_type_for_items_that_may_be_anything(providers, name, kind):
    def keep(things: list, counts: list[int]) -> str:
        """Keep things."""

    create_agent(providers.model(name), [keep]).invoke("Hi")
    properties = providers.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert [each["items"].get("type") for each in properties.values()] == [kind, "integer"]
