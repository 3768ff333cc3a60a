import threading
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from unfray import Memory, StopReason, ThreadStore, UnfrayError, create_agent
from unfray.testing import Reply, ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two numbers.

    Args:
        a: The first.
        b: The second.
    """
    return a + b


async def shout(text: str) -> str:
    """Shout.

    :param text: What to shout.
    """
    return text.upper()


@tool
def whisper(text: str) -> str:
    """Whisper."""
    return text.lower()


@pytest.fixture(params=["none", "memory", "store"])
def checkpointer(request, store):
    return {"none": None, "memory": InMemorySaver(), "store": store}[request.param]


def test_calls_go_to_tools_of_every_kind_and_results_come_back(serve, run, checkpointer):
    provider = serve([call("add", a=2, b=3) + call("shout", text="hi") + call("whisper", text="SH"), "All done."])
    graph = create_agent(provider.model(), [add, shout, whisper], checkpointer=checkpointer)
    state = run(graph, {"messages": [("user", "Go.")]})
    assert isinstance(graph, CompiledStateGraph)
    assert [message.text for message in state["messages"]] == ["Go.", "", "5", "HI", "sh", "All done."]
    assert [message["content"] for message in provider.requests[1]["messages"][2:]] == ["5", "HI", "sh"]
    assert state["stop_reason"] is StopReason.DONE
    assert state["usage"]["calls"] == 2
    assert run.shown == ("All done." if run.streams else "")


def test_the_graph_has_the_designed_shape():
    drawn = create_agent(ScriptedModel()).get_graph()
    assert {(edge.source, edge.target, edge.conditional) for edge in drawn.edges} == {
        (START, "memory", False),
        ("memory", "model", False),
        ("model", "tools", True),
        ("model", END, True),
        ("tools", "memory", False),
    }


def test_a_schema_comes_from_the_signature_and_the_docstring(serve):
    provider = serve(["ok"])
    create_agent(provider.model(), [add, shout]).invoke("Hi")
    first, second = (schema["function"] for schema in provider.requests[0]["tools"])
    assert first["description"] == "Add two numbers."
    assert first["parameters"]["properties"]["b"] == {"type": "integer", "description": "The second."}
    assert second["parameters"]["properties"]["text"]["description"] == "What to shout."


def test_the_calls_of_one_reply_run_side_by_side(serve, run):
    both = threading.Barrier(2, timeout=20)

    def meet(who: str) -> str:
        """Wait for the other."""
        both.wait()
        return who

    state = run(create_agent(serve([call("meet", who="a") + call("meet", who="b"), "ok"]).model(), [meet]), "Go")
    assert [message.text for message in state["messages"][2:4]] == ["a", "b"]


@pytest.mark.parametrize(
    "given",
    [
        "Hi",
        ["Hi"],
        ("user", "Hi"),
        HumanMessage("Hi"),
        {"role": "user", "content": "Hi"},
        {"messages": "Hi"},
        {"messages": [HumanMessage("Hi")]},
        {"messages": [{"role": "user", "content": "Hi"}]},
        {"messages": [("human", "Hi")]},
    ],
)
def test_input_comes_in_any_usual_form(given, invoke, checkpointer):
    state = invoke(create_agent(ScriptedModel(["Hello"]), checkpointer=checkpointer), given)
    assert [(message.type, message.text) for message in state["messages"]] == [("human", "Hi"), ("ai", "Hello")]


@pytest.mark.parametrize("given", [{"messages": [42]}, {"messages": [{"role": "wizard", "content": "Hi"}]}])
def test_input_that_is_no_message_is_refused_and_leaves_the_thread_usable(given, invoke, store):
    graph = create_agent(ScriptedModel(["Hello"]), checkpointer=store)
    with pytest.raises(UnfrayError, match="message"):
        invoke(graph, given)
    assert len(invoke(graph, "Hi")["messages"]) == 2


def test_a_thread_goes_on_in_a_new_graph_on_the_same_file(serve, run):
    provider = serve(["Nice to meet you.", "Lin."])
    for text in ("I am Lin.", "Who am I?"):
        with ThreadStore() as store:
            run(create_agent(provider.model(), system_prompt="Be brief.", checkpointer=store), text)
    sent = [message["content"] for message in provider.requests[1]["messages"]]
    assert sent == ["Be brief.", "I am Lin.", "Nice to meet you.", "Who am I?"]


def test_a_caller_who_sends_the_whole_conversation_each_time_adds_nothing_twice(invoke, store):
    graph = create_agent(ScriptedModel(lambda _: "ok"), memory=Memory(max_messages=4), checkpointer=store)
    said = [("system", "Be brief.")]
    for turn in range(8):
        said += [("user", f"Question {turn}")]
        invoke(graph, {"messages": said})
        said += [("assistant", "ok")]
    assert [message.text for message in store.messages("t")] == [text for _, text in said]


def test_the_same_words_said_twice_are_two_messages(invoke, store):
    graph = create_agent(ScriptedModel(lambda _: "ok"), checkpointer=store)
    for _ in range(3):
        invoke(graph, "Again")
    assert len(store.messages("t")) == 6


class Cart(TypedDict):
    items: Annotated[list[str], lambda old, new: old + new]
    coupon: str


@dataclass
class Customer:
    name: str = "stranger"


def test_own_fields_persist_and_context_comes_with_the_call(serve, run, store):
    def buy(item: str, runtime: ToolRuntime[Customer]) -> Command:
        """Put an item into the cart."""
        return Command(update={"items": [f"{item} for {runtime.context.name} with {runtime.state['coupon']}"]})

    provider = serve([call("buy", item="tea") + call("buy", item="cups"), "Bought.", "Two things."])
    graph = create_agent(
        provider.model(),
        [buy],
        system_prompt=lambda state, context: f"Serve {context.name}, who has {len(state['items'])} items.",
        state_schema=Cart,
        context_schema=Customer,
        checkpointer=store,
    )
    run(graph, {"messages": "Buy.", "coupon": "SECRET10"}, context=Customer("Mei"))
    state = run(graph, "What have I got?")
    assert state["items"] == ["tea for Mei with SECRET10", "cups for Mei with SECRET10"]
    prompts = [request["messages"][0]["content"] for request in provider.requests]
    assert (prompts[0], prompts[2]) == ("Serve Mei, who has 0 items.", "Serve stranger, who has 2 items.")
    assert "SECRET10" not in str(provider.requests)
    assert list(provider.requests[0]["tools"][0]["function"]["parameters"]["properties"]) == ["item"]


def test_nested_in_another_graph_nothing_leaves_the_state(run, store):
    outer = StateGraph(MessagesState)
    outer.add_node("agent", create_agent(ScriptedModel(lambda _: "ok"), memory=Memory(max_messages=2)))
    graph = outer.add_edge(START, "agent").compile(store)
    for turn in range(4):
        state = run(graph, {"messages": [f"Question {turn}"]})
    assert len(state["messages"]) == len(store.messages("t")) == 8


def test_a_system_message_object_and_a_language_make_one_prompt():
    model = ScriptedModel(["好"])
    create_agent(model, system_prompt=SystemMessage("Be kind."), language="zh").invoke("Hi")
    assert model.requests[0][0].text == "Be kind.\n\n请一律用中文回答。"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tools": [add, add]}, "Two tools are named add"),
        ({"tools": ["add"]}, "A tool is a function"),
        ({"tools": [add], "approve": ["ad"]}, "the tools are: add"),
        ({"max_steps": 0}, "max_steps"),
        ({"response_format": dict}, "pydantic"),
        ({"state_schema": dict}, "TypedDict"),
        ({"state_schema": TypedDict("Clash", {"summary": int})}, "another name"),
    ],
)
def test_arguments_that_cannot_work_are_refused_at_once(options, complaint):
    with pytest.raises(UnfrayError, match=complaint):
        create_agent(ScriptedModel(), **options)


def test_a_checkpointer_needs_a_thread_id(store):
    with pytest.raises(UnfrayError, match="thread_id"):
        create_agent(ScriptedModel(), checkpointer=store).invoke("Hi")


def test_a_caller_who_sends_everything_may_reword_a_failed_question_and_join_what_was_streamed(invoke, store):
    script = [Reply("Let me see. ") + call("add", a=1, b=1), "Two.", ValueError("Down"), "Four.", "Bye."]
    graph = create_agent(ScriptedModel(script), [add], checkpointer=store)
    invoke(graph, said := [("user", "1+1?")])
    said += [("assistant", "Let me see. Two.")]
    with pytest.raises(UnfrayError):
        invoke(graph, [*said, ("user", "2+2")])
    invoke(graph, said := [*said, ("user", "2 plus 2?")])
    invoke(graph, [*said, ("assistant", "Four."), ("user", "Thanks")])
    assert [message.text for message in store.messages("t")[3:]] == [
        "Two.",
        "2+2",
        "2 plus 2?",
        "Four.",
        "Thanks",
        "Bye.",
    ]


def test_an_integer_of_any_size_passes_through_an_approval(store, run):
    def refund(order: int) -> str:
        """Refund an order."""
        return str(order)

    model = ScriptedModel([call("refund", order=10**25 + 1), "Done."])
    graph = create_agent(model, [refund], approve=["refund"], checkpointer=store)
    run(graph, "Refund it")
    assert run(graph, Command(resume="approve"))["messages"][-2].text == str(10**25 + 1)
