"""A graph's kind is what it declares, whatever its fields are called."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from typing_extensions import TypedDict

from unfray import create_agent, create_roleplay, create_writer, nodes
from unfray.errors import InputError
from unfray.graphs import compile_graph
from unfray.testing import ScriptedModel, author

OF_OUR_GRAPHS = [("order", "notes"), ("speaker", "allowed_from"), ("seen", "capped", "rounds"), ("unfray_kind",)]


def model():
    return ScriptedModel(lambda _: "Noted")


@pytest.fixture(params=["store", "memory"])
def saver(request, store):
    return store if request.param == "store" else InMemorySaver()


@pytest.mark.parametrize("names", OF_OUR_GRAPHS)
def test_an_agents_own_fields_do_not_change_its_kind(invoke, store, saver, names):
    graph = create_agent(model(), checkpointer=saver, state_schema=TypedDict("Shop", dict.fromkeys(names, str)))
    invoke(graph, {"messages": ["Hi"], **dict.fromkeys(names, "A17")})
    assert [message.text for message in invoke(graph, "Again")["messages"]] == ["Hi", "Noted", "Again", "Noted"]
    assert [(info.kind, info.title) for info in store.threads()] == [("agent", "Hi")] * (saver is store)
    with pytest.raises(InputError, match="belongs to the agent graph"):
        invoke(create_writer(ScriptedModel(author()), checkpointer=saver), "A story")


@pytest.mark.parametrize("compiler", [compile_graph, StateGraph.compile])
@pytest.mark.parametrize("names", [*OF_OUR_GRAPHS, ("fold", "turn")])
def test_a_graph_of_your_own_has_no_kind(invoke, store, compiler, names):
    state = TypedDict("Shop", MessagesState.__annotations__ | dict.fromkeys(names, int))
    builder = StateGraph(state).add_node("begin", lambda _: dict.fromkeys(names, 1)).add_edge(START, "begin")
    graph = compiler(builder, store)
    for _ in range(2):
        invoke(graph, {"messages": ["Hi"]})
    assert [(info.kind, info.title) for info in store.threads()] == [("", "Hi")]


def test_a_state_that_extends_the_agents_makes_an_agent(invoke, store):
    class State(nodes.AgentState, total=False):
        order: int

    builder = StateGraph(State).add_node("model", nodes.model_node(nodes.AgentSpec(model()))).add_edge(START, "model")
    invoke(compile_graph(builder, store), "Hi")
    assert store.info("t").kind == "agent"


def test_the_kind_outlasts_copies_updates_forks_and_rewinds(invoke, store):
    play = create_roleplay(ScriptedModel(["<TASK_DONE>"]), with_task_specify=False).with_config(tags=["mine"])
    play = compile_graph(play.copy({"checkpointer": store}))
    invoke(play, {"task": "Count"})
    play.update_state({"configurable": {"thread_id": "t"}}, {"deliverable": "One"}, "deliver")
    store.fork("t", "fork")
    store.append("fork", "More")
    store.rewind("fork")
    assert [info.kind for info in store.threads()] == ["roleplay"] * 2
