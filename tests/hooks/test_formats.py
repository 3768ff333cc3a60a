"""The kinds of `response_format`, and the other arguments that LangChain's agent takes."""

from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain.agents.structured_output import ProviderStrategy, StructuredOutputValidationError, ToolStrategy
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel

from unfray import Memory, create_agent
from unfray.errors import ConfigError
from unfray.testing import Failure, ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}


class Place(TypedDict):
    city: str


class Trip(TypedDict):
    stops: list[Place] | None


@dataclass
class Weather:
    degrees: int


class Refusal(BaseModel):
    why: str


SCHEMA = {"title": "Weather", "type": "object", "properties": {"degrees": {"type": "integer"}}, "required": ["degrees"]}


def ping() -> str:
    """Ping."""
    return "pong"


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Trip, '{"stops": [{"city": "杭州"}]}', {"stops": [{"city": "杭州"}]}),
        (Weather, '```json\n{"degrees": 3}\n```', Weather(3)),
        (Weather | Refusal, '{"why": "No"}', Refusal(why="No")),
        (SCHEMA, 'Here: {"degrees": 3}', {"degrees": 3}),
    ],
)
def test_each_kind_is_checked_asked_for_again_and_stored(serve, store, kind, text, value):
    provider = serve(['{"degrees": "warm"}', text])
    state = create_agent(provider.model(), response_format=kind, checkpointer=store).invoke("Hi", THREAD)
    assert state["structured_response"] == store.state("t")["structured_response"] == value
    assert "cannot be used" in provider.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("kind", [3, "json", int, list[int], {"type": "thing"}])
def test_another_kind_is_refused(kind):
    with pytest.raises(ConfigError, match="response_format must be"):
        create_agent(ScriptedModel(), response_format=kind)


def test_a_schema_that_points_elsewhere_fetches_nothing(serve):
    provider = serve()
    with pytest.raises(ConfigError, match="response_format must be"):
        create_agent(ScriptedModel(), response_format={"properties": {"a": {"$ref": f"{provider.base_url}/models"}}})


def test_a_tool_strategy_is_corrected_and_leaves_a_legal_thread(serve, run, store):
    provider = serve(
        [call("Weather", degrees="warm"), call("Weather", degrees=3) + call("ping"), call("Refusal", why="No")]
    )
    graph = create_agent(provider.model(), [ping], response_format=ToolStrategy(Weather | Refusal), checkpointer=store)
    run(graph, "Hi")
    assert (store.state("t")["structured_response"], store.messages("t")[-1].text) == (Weather(3), "pong")
    run(graph, "And tomorrow?")
    assert (store.state("t")["structured_response"], store.state("t")["stop_reason"]) == (Refusal(why="No"), "done")
    assert {body["tool_choice"] for body in provider.requests} == {"required"}


def test_a_tool_strategy_works_where_no_call_can_be_forced(serve):
    provider = serve(lambda body: Failure(400, "不行") if "tool_choice" in body else '{"degrees": 3}')
    graph = create_agent(provider.model(), response_format=ToolStrategy(Weather))
    assert graph.invoke("Hi")["structured_response"] == Weather(3)


def test_a_model_that_never_gets_it_right_is_stopped():
    model = ScriptedModel(lambda sent: call("Weather", degrees="warm"))
    state = create_agent(model, response_format=ToolStrategy(Weather)).invoke("Hi")
    assert (state["structured_response"], state["stop_reason"]) == (None, "loop")


def test_a_provider_strategy_sends_its_schema_beside_the_tools(serve):
    provider = serve([call("ping"), '{"degrees": 3}', "Warm."])
    graph = create_agent(provider.model(), [ping], response_format=ProviderStrategy(Weather, strict=True))
    assert graph.invoke("Hi")["structured_response"] == Weather(3)
    sent = provider.requests[0]["response_format"]["json_schema"]
    assert (sent["name"], sent["strict"]) == ("Weather", True)
    with pytest.raises(StructuredOutputValidationError):
        graph.invoke("Hi")


def test_a_name_marks_replies_and_streams(store):
    graph = create_agent(ScriptedModel([call("ping"), "ok"]), [ping], name="研究员", checkpointer=store)
    assert {meta["lc_agent_name"] for _, meta in graph.stream("Hi", THREAD, stream_mode="messages")} == {"研究员"}
    assert [message.name for message in store.messages("t")] == [None, "研究员", "ping", "研究员"]
    assert create_agent(ScriptedModel(["ok"])).invoke("Hi")["messages"][-1].name is None


def test_a_system_message_keeps_its_blocks_before_the_summary():
    blocks = [
        {"type": "text", "text": "Rules.", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": "More."},
    ]
    model = ScriptedModel(lambda _: "They talked of this and that, and then of more.")
    graph = create_agent(model, system_prompt=SystemMessage(blocks), memory=Memory(max_messages=2))
    graph.invoke("Hi")
    assert model.requests[-1][0].content == blocks
    graph.invoke([*[("user", "Hi"), ("assistant", "ok")] * 3, "Well?"])
    *own, summary = model.requests[-1][0].content
    assert (own, "this and that" in summary["text"]) == (blocks, True)


def test_a_provider_gets_only_the_text_blocks_of_a_system_message(serve):
    provider, image = serve(["ok"]), {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    blocks = [{"type": "text", "text": "规则", "id": "lc_1"}, image, {"cachePoint": {"type": "default"}}, "More."]
    create_agent(provider.model(), system_prompt=SystemMessage(blocks)).invoke("Hi")
    sent = provider.requests[0]["messages"][0]["content"]
    assert sent == [{"type": "text", "text": "规则"}, {"type": "text", "text": "More."}]


def test_a_providers_own_tool_is_sent_as_it_is(serve):
    provider = serve([call("ping"), "ok"])
    create_agent(provider.model(), [ping, {"type": "web_search"}]).invoke("Hi")
    assert [body["tools"][1] for body in provider.requests] == [{"type": "web_search"}] * 2


def test_a_tool_that_returns_directly_may_set_the_structured_response():
    @tool(return_direct=True)
    def give_up(runtime: ToolRuntime) -> Command:
        """Give up."""
        return Command(update={"structured_response": Refusal(why="No")})

    state = create_agent(ScriptedModel([call("give_up")]), [give_up], response_format=Refusal).invoke("Hi")
    assert (state["structured_response"], state["stop_reason"]) == (Refusal(why="No"), "done")
