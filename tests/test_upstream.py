"""What unfray assumes of other packages, and they do not promise. After an upgrade, a failure here names the cause."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain_core.tools import BaseTool
from langchain_openai import ChatOpenAI
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel
from starlette.requests import Request

from unfray import upstream
from unfray.models.compatible import CompatibleChat
from unfray.store.checkpoint import DELTA_COUNTERS
from unfray.store.records import has_tasks
from unfray.tools.function_tool import FunctionTool

ROOT = Path(__file__).parent.parent
THREAD = {"configurable": {"thread_id": "t"}}
HI = {"messages": ["Hi"]}


class State(MessagesState):
    note: str


def graph_of(*nodes, saver=None):
    builder = StateGraph(State).add_sequence([(f"n{at}", node) for at, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(saver)


def recorder(seen):
    def record(state, config):
        seen.append(config)

    return record


def pause(state):
    return {"note": interrupt("Why?")}


def test_no_other_module_imports_a_private_name():
    found = []
    for path in (path for folder in ("unfray", "graphs", "nodes", "tools") for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom) and path.name != "upstream.py":
                names = (f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names)
                found += [(path.name, name) for name in names if "._" in name and not name.endswith("__")]
    assert found == []


CHANGED_GLOBALS = """
import sys, types
import fastapi, langchain_openai, langgraph.graph, langserve

def snapshot():
    theirs = ("langgraph", "langchain", "langserve", "openai", "httpx", "fastapi", "starlette", "sse_starlette")
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(theirs)]
    classes = [each for module in modules for each in vars(module).values() if isinstance(each, type)]
    owners = [*modules, *(each for each in classes if each.__module__.startswith(theirs))]
    return {
        (owner, name): (value, len(value) if type(value) in (dict, list, set) else 0)
        for owner in owners for name, value in vars(owner).items() if not name.startswith("__")
    }

before = snapshot()
import unfray, unfray.server
from unfray.testing import ScriptedModel, call
from unfray.tools import calculator
store = unfray.ThreadStore(":memory:")
agent = unfray.create_agent(ScriptedModel([call("calculator", expression="1"), "1"]), [calculator], checkpointer=store)
agent.invoke("Hi", {"configurable": {"thread_id": "t"}})
unfray.server.create_app({"agent": agent}, store)
after = snapshot()
changed = [key for key, (value, size) in before.items() if after[key][0] is not value or after[key][1] != size]
own_bookkeeping = ("_last_v6_timestamp", "_MODEL_REGISTRY", "_SEEN_NAMES")
print([(owner, name) for owner, name in changed if name not in own_bookkeeping])
"""


@pytest.mark.slow
def test_no_global_of_another_package_is_set():
    ran = subprocess.run([sys.executable, "-c", CHANGED_GLOBALS], capture_output=True, text=True, check=False)
    assert ran.stdout.strip() == "[]", ran.stderr


@pytest.mark.parametrize(
    ("ours", "base", "names"),
    [
        (CompatibleChat, ChatOpenAI, "_get_request_payload _create_chat_result _convert_chunk_to_generation_chunk"),
        (FunctionTool, BaseTool, "_to_args_and_kwargs _filter_injected_args"),
    ],
)
def test_the_private_methods_that_we_override_are_still_there(ours, base, names):
    for name in names.split():
        theirs = inspect.signature(getattr(base, name)).parameters.values()
        required = [each for each in theirs if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD]
        assert inspect.signature(vars(ours)[name]).bind(*required)


async def test_every_way_to_run_or_update_a_graph_passes_through_the_methods_that_we_wrap():
    passed = []

    def spy(name):
        def method(self, *args, **options):
            passed.append(name)
            return getattr(CompiledStateGraph, name)(self, *args, **options)

        return method

    graph = graph_of(lambda _: None, saver=InMemorySaver())
    names = ["stream", "astream", "bulk_update_state", "abulk_update_state"]
    graph.__class__ = type("Spy", (CompiledStateGraph,), {name: spy(name) for name in names})
    graph = graph.with_config(tags=["copied"])
    graph.invoke(HI, THREAD)
    graph.batch([HI], THREAD)
    await graph.ainvoke(HI, THREAD)
    assert [event async for event in graph.astream_events(HI, THREAD)]
    graph.update_state(THREAD, HI)
    await graph.aupdate_state(THREAD, HI)
    assert passed == ["stream", "stream", "astream", "astream", *names[2:]]


def test_a_checkpointer_in_the_config_takes_the_place_of_the_graphs_own():
    own, given = InMemorySaver(), InMemorySaver()
    graph = graph_of(lambda _: None, saver=own)
    assert graph._resolve_checkpointer(upstream.ensure_config(THREAD)) is own
    assert (
        graph._resolve_checkpointer(upstream.patch_configurable(THREAD, {upstream.CONFIG_KEY_CHECKPOINTER: given}))
        is given
    )


def test_a_graphs_own_configurable_reaches_its_checkpoints_but_not_those_of_another_thread():
    saver = InMemorySaver()
    other = {"configurable": {"thread_id": "other"}}
    graph = graph_of(lambda _: graph_of(lambda _: None, saver=saver).invoke(HI, other) and None, saver=saver)
    graph = graph.with_config(configurable={"kind": "", "__hidden": "x"})
    graph.invoke(HI, THREAD)
    graph.update_state(THREAD, HI)
    assert {(each.metadata["kind"], "__hidden" in each.metadata) for each in saver.list(THREAD)} == {("", False)}
    assert "kind" not in saver.get_tuple(other).metadata


def test_a_node_is_told_its_checkpoint_which_is_saved_by_then():
    saver, latest = InMemorySaver(), []

    def look(state, config):
        given = config["configurable"]
        assert (given[upstream.CONFIG_KEY_CHECKPOINTER], given[upstream.CONFIG_KEY_DURABILITY]) == (saver, "sync")
        latest.append(given["checkpoint_map"][""] == saver.get_tuple(THREAD).checkpoint["id"])

    graph_of(look, look, saver=saver).invoke(HI, THREAD, durability="sync")
    assert latest == [True, True]


def test_a_subgraph_is_known_by_its_task_and_its_namespace():
    seen = []

    def outer(state):
        assert upstream.CONFIG_KEY_TASK_ID in upstream.ensure_config()["configurable"]
        assert upstream.CONFIG_KEY_TASK_ID not in upstream.ensure_config(THREAD)["configurable"]
        graph_of(recorder(seen)).invoke(state)

    graph_of(recorder(seen), outer, saver=InMemorySaver()).invoke(HI, THREAD)
    top, nested = (config["configurable"] for config in seen)
    assert ("|" in top["checkpoint_ns"], "|" in nested["checkpoint_ns"]) == (False, True)
    assert list(nested["checkpoint_map"]) == ["", nested["checkpoint_ns"].rpartition("|")[0]]
    assert list(nested["checkpoint_map"])[1].startswith("n1:")


async def test_each_node_starts_under_a_tag_that_names_its_step():
    events = graph_of(lambda _: None).astream_events(HI)
    starts = [event["tags"] async for event in events if event["event"] == "on_chain_start"]
    assert starts == [[], ["graph:step:1"]]


def test_a_checkpoints_values_show_whether_a_node_is_left_to_run():
    graph = graph_of(lambda _: Command(goto=Send("n1", {"id": 1})), pause, saver=(saver := InMemorySaver()))
    graph.invoke(HI, THREAD)
    waiting = saver.get_tuple(THREAD)
    assert [send.arg for send in waiting.checkpoint["channel_values"][upstream.TASKS]] == [{"id": 1}]
    assert {name for _, name, _ in waiting.pending_writes} == {upstream.INTERRUPT}
    assert all(has_tasks(each.checkpoint["channel_values"]) for each in saver.list(THREAD))
    assert list(saver.list(THREAD))[-1].checkpoint["channel_values"][START].keys() == {"messages"}

    finished = graph_of(lambda _: None, saver=(saver := InMemorySaver()))
    finished.invoke(HI, THREAD)
    assert not has_tasks(saver.get_tuple(THREAD).checkpoint["channel_values"])


def test_pending_writes_of_no_task_are_applied_and_those_of_an_unknown_task_are_kept():
    graph = graph_of(pause, saver=(saver := InMemorySaver()))
    graph.invoke(HI, THREAD)
    step = saver.get_tuple(THREAD).config
    saver.put_writes(step, [("note", "noted")], upstream.NULL_TASK_ID)
    saver.put_writes(step, [("__begun__", "call")], "unknown")
    assert (graph.get_state(THREAD).values["note"], graph.get_state(THREAD).next) == ("noted", ("n0",))
    graph.invoke(None, THREAD)
    assert ("unknown", "__begun__", "call") in saver.get_tuple(THREAD).pending_writes


def test_a_node_can_tell_that_it_is_resumed_and_was_answered():
    seen = []

    def ask(state, config):
        given = config["configurable"]
        try:
            interrupt("Why?")
        finally:
            seen.append((bool(given.get(upstream.CONFIG_KEY_RESUMING)), given[upstream.CONFIG_KEY_SCRATCHPAD].resume))

    graph = graph_of(ask, saver=InMemorySaver())
    graph.invoke(HI, THREAD)
    graph.invoke(Command(resume="Because"), THREAD)
    assert seen == [(False, []), (True, ["Because"])]


def test_a_task_that_was_sent_can_read_the_state_and_the_runtime():
    def sent(given, config):
        config["configurable"][upstream.CONFIG_KEY_RUNTIME].stream_writer(
            (given, config["configurable"][upstream.CONFIG_KEY_READ_STATE]()["note"])
        )

    builder = StateGraph(State).add_node("sent", upstream.RunnableCallable(sent, trace=False))
    graph = builder.add_conditional_edges(START, lambda _: [Send("sent", 7)]).compile()
    assert list(graph.stream({"note": "seen"}, stream_mode="custom")) == [(7, "seen")]


def test_input_under_the_last_checkpoints_run_id_is_dropped_for_a_repeat():
    graph, config = graph_of(pause, saver=InMemorySaver()), THREAD | {"metadata": {"run_id": "one"}}
    graph.invoke(HI, config)
    assert len(graph.invoke(HI, config)["messages"]) == 1


@pytest.mark.parametrize("mode", ["messages", "values"])
def test_a_reader_of_tokens_is_a_streaming_handler(mode):
    seen = []
    list(graph_of(recorder(seen)).stream(HI, stream_mode=mode))
    handlers = seen[0]["callbacks"].handlers
    assert any(isinstance(each, upstream.StreamingCallbackHandler) for each in handlers) == (mode == "messages")
    assert any(type(each) is upstream.StreamMessagesHandler for each in handlers) == (mode == "messages")


def test_a_run_gets_the_default_recursion_limit():
    assert upstream.ensure_config()["recursion_limit"] == upstream.DEFAULT_RECURSION_LIMIT > 1000


def test_chunks_merge_by_joining_their_texts():
    assert upstream.merge_dicts({"a": "x", "b": {"c": "y"}}, {"a": "z", "b": {"c": "w"}}) == {
        "a": "xz",
        "b": {"c": "yw"},
    }


class Inner(BaseModel):
    number: int


class Outer(BaseModel):
    inner: list[Inner]


def test_an_allowlist_reaches_the_classes_within_a_class():
    assert {name for *_, name in upstream.build_serde_allowlist(schemas=[Outer])} >= {"Inner", "Outer"}


def test_an_option_of_the_responses_api_selects_it():
    model = ChatOpenAI(model="any", api_key="none")
    assert [upstream.uses_responses_api(model, options) for options in ({}, {"truncation": "auto"})] == [False, True]


async def test_a_request_reuses_the_body_that_it_was_given():
    request = Request({"type": "http"})
    upstream.keep_body(request, b"raw", {"parsed": True})
    assert (await request.body(), await request.json()) == (b"raw", {"parsed": True})


def test_a_delta_channels_writes_are_saved_before_the_checkpoint_that_lacks_its_value():
    class Delta(TypedDict):
        messages: Annotated[list, DeltaChannel(upstream.messages_delta_reducer, snapshot_frequency=3)]

    class Watching(InMemorySaver):
        def put(self, config, checkpoint, metadata, versions):
            parent = self.get_tuple(config) if config["configurable"].get("checkpoint_id") else None
            value = checkpoint["channel_values"].get("messages")
            if "messages" in versions:
                assert "messages" in [name for _, name, _ in parent.pending_writes]
                seen.append((type(value), "messages" in metadata.get(DELTA_COUNTERS, ())))
            return super().put(config, checkpoint, metadata, versions)

    seen = []
    builder = StateGraph(Delta).add_sequence([("a", lambda _: HI), ("b", lambda _: HI)]).add_edge(START, "a")
    builder.compile(Watching()).invoke(HI, THREAD)
    assert seen == [(type(None), True), (type(None), True), (upstream.DeltaSnapshot, False)]


def test_only_a_nodes_own_writes_have_the_path_of_a_nodes_task():
    class Noting(InMemorySaver):
        def put_writes(self, config, writes, task_id, task_path=""):
            paths[writes[0][0]] = upstream.is_nodes_task(task_path)

    def node(_):
        return {"messages": [task(lambda: "Hi")().result()]}

    paths = {}
    graph = StateGraph(MessagesState).add_node(node).add_conditional_edges(START, lambda _: Send("node", {}))
    graph.compile(Noting()).invoke({}, {"configurable": {"thread_id": "t"}})
    assert (paths["messages"], paths["__return__"], upstream.is_nodes_task("")) == (True, False, False)
