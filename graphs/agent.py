"""The agent graph.

START -> memory -> model --(no tool calls)--> END
           ^         |
           |         +--(one task for each call)--> tools --+
           +------------------------------------------------+
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from langgraph.graph import END, START
from langgraph.types import Checkpointer
from pydantic import BaseModel

from unfray import nodes
from unfray.graphs.compiling import compile_graph
from unfray.graphs.schemas import agent_builder
from unfray.memory import Memory
from unfray.models.endpoint import ModelLike
from unfray.nodes.spec import Prompt
from unfray.runtime.graph import ThreadGraph
from unfray.runtime.ownership import USER_SCOPE
from unfray.runtime.tool_watch import DEFAULT_TIMEOUT
from unfray.store.buffer import MAY_HOLD
from unfray.tools.convert import ToolLike
from unfray.upstream import patch_configurable


def create_agent(
    model: ModelLike = None,
    tools: Sequence[ToolLike] | None = None,
    *,
    system_prompt: Prompt = None,
    language: str | None = None,
    memory: Memory | None = None,
    checkpointer: Checkpointer = None,
    approve: Collection[str] | None = None,
    review: Callable[[str], object] | None = None,
    response_format: type[BaseModel] | None = None,
    tool_timeout: float | None = DEFAULT_TIMEOUT,
    max_steps: int = 25,
    max_total_tokens: int | None = None,
    state_schema: type | None = None,
    context_schema: type | None = None,
    name: str = "agent",
    **compile_options: Any,
) -> ThreadGraph:
    """A compiled LangGraph graph over `messages`. See docs/agent.md for each argument."""
    spec = nodes.AgentSpec(
        model,
        tools or (),
        system_prompt=system_prompt,
        language=language,
        memory=memory or Memory(),
        approve=approve or (),
        review=review,
        response_format=response_format,
        tool_timeout=tool_timeout,
        max_steps=max_steps,
        max_total_tokens=max_total_tokens,
    )
    graph = agent_builder(state_schema, context_schema)
    graph.add_node("memory", nodes.memory_node(spec))
    graph.add_node("model", nodes.model_node(spec))
    graph.add_node("tools", nodes.tool_node(spec))
    graph.add_edge("memory", "model")
    graph.add_edge("tools", "memory")
    if review is None:
        graph.add_edge(START, "memory")
        graph.add_conditional_edges("model", nodes.route_calls, ["tools", END])
    else:
        graph.add_node("review_message", nodes.review_message_node(spec))
        graph.add_node("review_answer", nodes.review_answer_node(spec))
        graph.add_edge(START, "review_message")
        graph.add_conditional_edges("review_message", nodes.route_message, ["memory", END])
        graph.add_conditional_edges("model", nodes.route_reply, ["review_answer", "tools", END])
        graph.add_conditional_edges("review_answer", nodes.route_calls, ["tools", END])
    types = [response_format] if response_format else []
    agent = compile_graph(graph, checkpointer, name=name, types=types, **compile_options)
    agent.config = patch_configurable(agent.config, {MAY_HOLD: True})
    if spec.memory.scope == "user":  # so that a run is refused before its input is saved
        agent.config = patch_configurable(agent.config, {USER_SCOPE: True})
    return agent
