"""The agent graph.

START -> memory -> model --(no tool calls)--> END
           ^         |
           |         +--(one task for each call)--> tools --+
           +------------------------------------------------+
"""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from langchain_core.runnables.config import merge_configs
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolCallTransformer
from langgraph.types import Checkpointer

from unfray import nodes
from unfray.graphs.compiling import compile_graph
from unfray.graphs.schemas import agent_builder
from unfray.hooks import hooks_for
from unfray.memory import Memory
from unfray.models.endpoint import ModelLike
from unfray.nodes.spec import Prompt
from unfray.runtime.graph import ThreadGraph
from unfray.runtime.ownership import USER_SCOPE
from unfray.runtime.tool_watch import DEFAULT_TIMEOUT
from unfray.store.buffer import MAY_HOLD
from unfray.tools.convert import ToolLike
from unfray.upstream import patch_configurable

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware


def create_agent(
    model: ModelLike = None,
    tools: Sequence[ToolLike | dict[str, Any]] | None = None,
    *,
    system_prompt: Prompt = None,
    middleware: Sequence["AgentMiddleware[Any, Any, Any]"] = (),
    language: str | None = None,
    memory: Memory | None = None,
    checkpointer: Checkpointer = None,
    approve: Collection[str] | None = None,
    review: Callable[[str], object] | None = None,
    response_format: Any = None,
    tool_timeout: float | None = DEFAULT_TIMEOUT,
    max_steps: int = 25,
    max_total_tokens: int | None = None,
    state_schema: type | None = None,
    context_schema: type | None = None,
    name: str | None = None,
    **compile_options: Any,
) -> ThreadGraph:
    """A compiled LangGraph graph over `messages`. See docs/agent.md for each argument."""
    hooks = hooks_for(middleware, response_format)
    spec = nodes.AgentSpec(
        model,
        [*hooks.tools, *(tools or ())] if hooks else tools or (),
        system_prompt=system_prompt,
        language=language,
        memory=(hooks.memory_beside(memory) if hooks else memory) or Memory(),
        approve=approve or (),
        review=review,
        response_format=hooks.format if hooks else response_format,
        tool_timeout=tool_timeout,
        max_steps=max_steps,
        max_total_tokens=max_total_tokens,
        name=name,
    )
    schemas = [*(hooks.state_schemas if hooks else ()), *([] if state_schema is None else [state_schema])]
    graph = agent_builder(schemas, context_schema)
    if hooks:
        hooks.wire(graph, spec)
    else:
        _wire(graph, spec)
    transformers = [*(hooks.transformers if hooks else ()), *(compile_options.get("transformers") or ())]
    compile_options["transformers"] = list({id(each): each for each in (ToolCallTransformer, *transformers)}.values())
    types = spec.format.types if spec.format else []
    agent = compile_graph(graph, checkpointer, name=name or "agent", types=types, **compile_options)
    if name:
        agent.config = merge_configs(agent.config, {"metadata": {"lc_agent_name": name}})
    agent.config = patch_configurable(agent.config, {MAY_HOLD: True})
    if spec.memory.scope == "user":  # so that a run is refused before its input is saved
        agent.config = patch_configurable(agent.config, {USER_SCOPE: True})
    return agent


def _wire(graph: StateGraph[Any, Any, Any, Any], spec: nodes.AgentSpec) -> None:
    graph.add_node("memory", nodes.memory_node(spec))
    graph.add_node("model", nodes.model_node(spec))
    graph.add_node("tools", nodes.tool_node(spec))
    graph.add_edge("memory", "model")
    graph.add_edge("tools", "memory")
    if spec.review is None:
        graph.add_edge(START, "memory")
        graph.add_conditional_edges("model", nodes.route_calls, ["tools", END])
    else:
        graph.add_node("review_message", nodes.review_message_node(spec))
        graph.add_node("review_answer", nodes.review_answer_node(spec))
        graph.add_edge(START, "review_message")
        graph.add_conditional_edges("review_message", nodes.route_message, ["memory", END])
        graph.add_conditional_edges("model", nodes.route_reply, ["review_answer", "tools", END])
        graph.add_conditional_edges("review_answer", nodes.route_calls, ["tools", END])
