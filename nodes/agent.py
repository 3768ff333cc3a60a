"""A whole agent as one node of a graph that keeps its memory for it."""

from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig

from unfray.errors import ConfigError
from unfray.kinds import AGENT, OFFSET
from unfray.memory.transcript import count_through
from unfray.memory.window import latest_question
from unfray.messages.marks import marks_of
from unfray.nodes.state import AgentState
from unfray.runtime.channels import Update
from unfray.runtime.graph import ThreadGraph, kind_of_graph
from unfray.runtime.nesting import sharing_memory
from unfray.runtime.step import Node, Step
from unfray.upstream import RunnableCallable


def agent_node(agent: ThreadGraph) -> Node:
    """For a parent whose state extends `AgentState`. The summary lies there, and folded messages leave there too."""
    if not isinstance(agent, ThreadGraph) or kind_of_graph(agent) is not AGENT or agent.checkpointer is True:
        raise ConfigError("agent_node takes a graph from create_agent, made without checkpointer=True.")
    wanted = [*(name for name in agent.output_channels if name != OFFSET), "fold"]

    # Twins that name the agent, since that is how LangGraph finds a node's subgraph.
    def run(state: AgentState, config: RunnableConfig) -> Update:
        step = Step(state, config)
        result = agent.invoke(state, sharing_memory(state, step.transcript, config), output_keys=wanted)
        return _parents_update(state, step, result)

    async def arun(state: AgentState, config: RunnableConfig) -> Update:
        step = Step(state, config)
        result = await agent.ainvoke(state, sharing_memory(state, step.transcript, config), output_keys=wanted)
        return _parents_update(state, step, result)

    return RunnableCallable(run, arun, name=agent.get_name(), trace=False)


def _parents_update(state: AgentState, step: Step, result: Any) -> Update:
    messages, usage = result.pop("messages"), result.pop("usage", None)
    since_question = state["messages"][latest_question(state["messages"]) or 0 :]
    if not any("request" in marks_of(message) for message in since_question):  # no agent has spoken in this turn
        step.restart_usage()
    step.add_usage(usage)

    update = {name: value for name, value in result.items() if value is not state.get(name)}
    update |= step.fold_away(count_through(state["messages"], result.get("fold", {}).get("to")))
    leaving = {removal.id for removal in update.get("messages", [])}
    changes = [change for change in _changes(state["messages"], messages) if change.id not in leaving]
    update["messages"] = [*update.get("messages", []), *changes]
    return step.completed(update | {"stop_reason": result.get("stop_reason") and result["stop_reason"].value})


def _changes(before: list[Any], after: list[BaseMessage]) -> list[BaseMessage]:
    old = {message.id: message for message in before}
    changed = [message for message in after if old.pop(message.id, None) != message]
    return [*(RemoveMessage(id=message_id) for message_id in old), *changed]
