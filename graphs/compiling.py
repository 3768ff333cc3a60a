"""From a builder to a graph with the run wrapper and a declared kind."""

from collections.abc import Iterable
from typing import Any, cast

from langgraph.graph.state import CompiledStateGraph, StateGraph
from langgraph.types import Checkpointer

from unfray.kinds import AGENT, KIND, GraphKind
from unfray.memory.state import Fold
from unfray.runtime.checkpointers import allow_loading
from unfray.runtime.graph import ThreadGraph, kind_of_graph
from unfray.upstream import patch_configurable


def compile_graph(
    builder: StateGraph[Any, Any, Any, Any] | CompiledStateGraph[Any, Any, Any, Any],
    checkpointer: Checkpointer = None,
    *,
    types: Iterable[type] = (),
    **options: Any,
) -> ThreadGraph:
    """`builder.compile`, with the wrapper; or a compiled graph, wrapped. A ThreadStore may load `types` too.

    A graph whose state extends `AgentState` is an agent.
    """
    graph = builder.compile(checkpointer, **options) if isinstance(builder, StateGraph) else builder
    is_agent = getattr(graph.channels.get("fold"), "typ", None) is Fold
    return declared(graph, AGENT if is_agent else kind_of_graph(graph), types)


def declared(graph: CompiledStateGraph[Any, Any, Any, Any], kind: GraphKind, types: Iterable[type] = ()) -> ThreadGraph:
    """The graph, wrapped. No graph of another kind will run on its threads."""
    graph.__class__ = ThreadGraph
    graph.config = patch_configurable(graph.config, {KIND: kind.name})
    if isinstance(graph.stream_channels, list):
        graph.stream_channels = [name for name in graph.stream_channels if name not in kind.hidden]
    allow_loading(graph.checkpointer, [graph.builder.state_schema, *types])
    return cast(ThreadGraph, graph)
