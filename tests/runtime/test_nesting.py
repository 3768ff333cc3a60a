"""An agent as a node of another graph."""

import sqlite3
from contextlib import closing

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from unfray import Memory, ThreadStore, create_agent, nodes
from unfray.errors import ConfigError
from unfray.graphs import compile_graph
from unfray.testing import ScriptedModel, call

THREAD = {"configurable": {"thread_id": "t"}}


def stock(agent, saver):
    return StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent").compile(saver)


def stock_with_our_state(agent, saver):
    return StateGraph(nodes.AgentState).add_node("agent", agent).add_edge(START, "agent").compile(saver)


def wrapped(agent, saver):
    return compile_graph(StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent"), saver)


def two_deep(agent, saver):
    return stock(stock(agent, None), saver)


def flat(agent, saver):
    builder = StateGraph(nodes.AgentState).add_node("agent", nodes.agent_node(agent))
    return compile_graph(builder.add_edge(START, "agent"), saver)


def top(agent, saver):
    return compile_graph(agent.copy({"checkpointer": saver}))


PARENTS = [stock, wrapped, two_deep, flat]


class Chat:
    """A new agent with new models, as after a restart."""

    def __init__(self, parent, saver, reply=lambda _: "Noted", recall=True, **options):
        self.model = ScriptedModel(reply)
        self.summariser = ScriptedModel(lambda _: "The user spoke of several things, and the assistant noted them.")
        memory = Memory(max_messages=6, recall=recall, model=self.summariser)
        self.graph = parent(create_agent(self.model, memory=memory, **options), saver)

    def say(self, invoke, *texts):
        return [invoke(self.graph, {"messages": [text]}) for text in texts][-1]

    @property
    def request(self):
        return [message.text for message in self.model.requests[-1]]


def bytes_in_rows(file):
    """A file grows by whole pages, which hides what a few turns add."""
    tables = ("messages", "checkpoints", "writes", "blobs", "memos")
    with closing(sqlite3.connect(file)) as db:
        return sum(db.execute(f"SELECT TOTAL(LENGTH(body)) FROM unfray_{table}").fetchone()[0] for table in tables)


def things(count, start=0):
    return [f"Thing number {number}" for number in range(start, start + count)]


@pytest.mark.parametrize("parent", PARENTS)
@pytest.mark.slow
def test_restarts_change_no_request_and_repeat_no_summary(run, store, parent):
    said = ["My cat is called 豆豆", *things(9), "What is my cat called?"]
    dates_questions = parent in (wrapped, flat)  # a stock parent does not, and so its quotations differ
    with ThreadStore(":memory:") as other:
        (steady := Chat(top if dates_questions else parent, other)).say(run, *said)
        usage = other.info("t").usage
    restarts = []
    for text in said:
        restarts.append(Chat(parent, store))
        restarts[-1].say(run, text)
    assert restarts[-1].request == steady.request
    assert "豆豆" in "".join(steady.request)
    made_ahead = run.streams and dates_questions  # only the top graph does that, here once more than was needed
    assert sum(len(chat.summariser.requests) for chat in restarts) == len(steady.summariser.requests) - made_ahead > 2
    assert [message.text for message in store.messages("t")][::2] == said
    assert store.info("t").usage == usage


@pytest.mark.parametrize("parent", [stock, wrapped])
def test_a_kept_summary_goes_when_a_message_that_it_read_is_edited(invoke, store, parent):
    Chat(parent, store).say(invoke, "My code is 1234", *things(6))
    chat = Chat(parent, store)
    chat.graph.update_state(THREAD, {"messages": [HumanMessage("My code is 9876", id=store.messages("t")[0].id)]})
    chat.say(invoke, "Hello")
    assert "9876" in chat.summariser.requests[0][-1].text
    assert "several things" not in chat.summariser.requests[0][-1].text


@pytest.mark.parametrize("parent", PARENTS)
def test_a_rewind_leaves_no_later_summary(invoke, store, parent):
    Chat(parent, store).say(invoke, *things(8))
    store.rewind("t", 7)
    (chat := Chat(parent, store)).say(invoke, "Hello")
    assert [text for text in chat.request if text] == ["Thing number 0", "Noted", "Hello"]


@pytest.mark.parametrize("parent", [stock, flat])
@pytest.mark.slow
def test_each_further_turn_takes_as_much_disk(invoke, parent):
    """Without recall, since a reply lists what was quoted for it, and that grows until the budget is full."""
    sizes = []
    for start in (0, 15, 30):
        with ThreadStore("nested.db") as store:
            Chat(parent, store, recall=False).say(invoke, *things(15, start))
        sizes.append(bytes_in_rows("nested.db"))
    assert sizes[2] - sizes[1] <= 1.1 * (sizes[1] - sizes[0])


@pytest.mark.parametrize("parent", [*PARENTS, stock_with_our_state])
def test_each_call_counts_once_in_the_threads_usage(invoke, store, parent, caplog):
    Chat(parent, store).say(invoke, *things(3))
    replies = [message.usage_metadata for message in store.messages("t") if message.type == "ai"]
    assert store.info("t").usage["total_tokens"] == sum(usage["total_tokens"] for usage in replies)
    assert not caplog.records


@pytest.mark.slow
def test_a_parent_with_agent_node_holds_few_messages_and_the_model_can_search_all(run, store):
    def reply(messages):
        return call("search_history", query="cat") if messages[-1].text.endswith("Search!") else "Noted"

    chat = Chat(flat, store, reply)
    state = chat.say(run, "My cat is called 豆豆", *things(30), "Search!")
    assert len(state["messages"]) <= 10
    assert state["messages_offset"] + len(state["messages"]) == len(store.messages("t")) == 66
    assert "[message=0," in state["messages"][-2].text
    assert (state["stop_reason"], state["usage"]["calls"] in (2, 3)) == ("done", True)


@pytest.mark.parametrize("saver", [ThreadStore, InMemorySaver])
def test_agent_node_pauses_and_goes_on(run, saver):
    def pay() -> str:
        """Pay."""
        return "Paid"

    def reply(messages):
        return call("pay") if messages[-1].text.endswith("Pay!") else "Noted"

    chat = Chat(flat, checkpointer := saver(), reply, tools=[pay], approve=["pay"])
    assert chat.say(run, *things(7), "Pay!")["__interrupt__"][0].value["tool"] == "pay"
    paused = chat.graph.get_state(THREAD, subgraphs=True)
    assert (paused.values["stop_reason"], paused.tasks[0].state.next) == ("paused", ("tools",))
    chat = Chat(flat, checkpointer, reply, tools=[pay], approve=["pay"])
    state = run(chat.graph, Command(resume="approve"))
    assert [message.text for message in state["messages"][-4:]] == ["Pay!", "", "Paid", "Noted"]
    assert "several things" in chat.request[0]
    assert state["usage"]["calls"] >= 2
    if saver is ThreadStore:
        checkpointer.close()


def test_two_agents_in_one_turn_add_up_their_usage(invoke, store):
    steps = [(name, nodes.agent_node(create_agent(ScriptedModel([name] * 2)))) for name in ("first", "second")]
    graph = compile_graph(StateGraph(nodes.AgentState).add_sequence(steps).add_edge(START, "first"), store)
    assert [invoke(graph, text)["usage"]["calls"] for text in ("Hi", "Again")] == [2, 2]
    assert [message.text for message in store.messages("t")] == ["Hi", "first", "second", "Again", "first", "second"]


def test_an_agent_as_a_plain_node_leaves_its_parents_memory_alone(invoke, store):
    own = Memory(max_messages=4, model=ScriptedModel(lambda _: "The parent's summary of the things that were said."))
    steps = [
        ("memory", nodes.memory_node(nodes.AgentSpec(ScriptedModel(), memory=own))),
        ("agent", create_agent(ScriptedModel(lambda _: "Noted"))),
    ]
    graph = compile_graph(StateGraph(nodes.AgentState).add_sequence(steps).add_edge(START, "memory"), store)
    for text in things(8):
        state = invoke(graph, text)
    assert [message.text for message in store.messages("t")][::2] == things(8)
    assert state["summary"].startswith("The parent's")


def test_agent_node_takes_only_an_agent():
    with pytest.raises(ConfigError, match="create_agent"):
        nodes.agent_node(stock(create_agent(ScriptedModel()), None))


@pytest.mark.parametrize("parent", PARENTS)
@pytest.mark.parametrize(
    ("then", "texts"), [(None, ["Pay!", "", "Paid", "Noted"]), ({"messages": ["Hello"]}, ["Pay!", "Hello", "Noted"])]
)
def test_a_failed_agents_results_reach_its_parent_only_by_a_resume(invoke, store, parent, then, texts):
    def pay() -> str:
        """Pay."""
        payments.append(1)
        return "Paid"

    def prompt(state):
        if state["messages"][-1].type == "tool":
            raise KeyError("A bug")

    payments = []
    with pytest.raises(KeyError):
        Chat(parent, store, lambda _: call("pay"), tools=[pay], system_prompt=prompt).say(invoke, "Pay!")
    assert [message.text for message in store.messages("t")] == ["Pay!"]
    invoke(Chat(parent, store, tools=[pay]).graph, then)
    assert ([message.text for message in store.messages("t")], payments) == (texts, [1])


def test_an_agent_that_saves_nothing_runs_under_a_parent_that_saves_each_step(run, store):
    inner = create_agent(ScriptedModel(["ok"]), checkpointer=False)
    run(compile_graph(StateGraph(MessagesState).add_node("a", inner).add_edge(START, "a"), store), {"messages": ["Hi"]})
    assert [message.text for message in store.messages("t")] == ["Hi", "ok"]
