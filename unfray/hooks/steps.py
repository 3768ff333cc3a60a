"""The nodes of an agent with middleware: its hooks, and those that keep a turn's books whichever way hooks jump."""

from dataclasses import replace
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from unfray.hooks.hook import Hook
from unfray.hooks.messages import changes_in, copy_of
from unfray.messages.marks import marks_of, text_of
from unfray.models.endings import ending_of
from unfray.nodes import limits
from unfray.nodes.model import needs_no_reply
from unfray.nodes.spec import AgentSpec
from unfray.nodes.state import HAS_SPOKEN, AgentState, opens_turn
from unfray.runs import NodeUpdate, StopReason, run_of
from unfray.runtime.channels import Update
from unfray.runtime.step import Node, Step, node, task_node
from unfray.sync_bridge import call_sync_or_async
from unfray.upstream import RunnableCallable

END_TURN = "end_turn"


def hook_node(hook: Hook) -> Node:
    runnable = RunnableCallable(hook.blocking, hook.waiting, name=hook.node, trace=False)

    async def run(state: AgentState, config: RunnableConfig) -> Any:
        try:
            result = await call_sync_or_async(runnable.invoke, runnable.ainvoke, copy_of(state), config)
        except PIIDetectionError as error:
            run_of(config).salvage = NodeUpdate(END_TURN, {"messages": _blocked(state["messages"], error)})
            raise
        if isinstance(result, Command) and result.graph is None:
            return replace(result, update=changes_in(result.update, state))
        return changes_in(result, state)

    return task_node(run, hook.node)


def begin_turn() -> Node:
    async def begin_turn(state: AgentState, step: Step) -> Update:
        if not opens_turn({"messages": state["messages"], "stop_reason": state.get("stop_reason")}):
            return {HAS_SPOKEN: True}
        step.restart_usage()
        return {HAS_SPOKEN: False} | {name: None for name in ("draft", "structured_response") if state.get(name)}

    return node(begin_turn, free=True)


def end_round(spec: AgentSpec) -> Node:
    """No hook is to run for a model call that will not be made."""

    async def end_round(state: AgentState, step: Step) -> Update:
        if not needs_no_reply(spec, state, answered := limits.last_round(state["messages"])):
            return {}
        step.add_usage(*(marks_of(result).get("usage") for _, result in answered))
        return {"stop_reason": StopReason.DONE.value}

    return node(end_round, free=True)


def end_turn() -> Node:
    async def end_turn(state: AgentState, step: Step) -> Update:
        reason = state.get("stop_reason")
        if reason in (None, StopReason.PAUSED, StopReason.CANCELLED, StopReason.ERROR):  # it has gone on since
            last = state["messages"][-1] if state["messages"] else AIMessage("")
            return {"stop_reason": marks_of(last).get("limit") or ending_of(last).value}
        return {"stop_reason": str(reason)}

    return node(end_turn, free=True)


def _blocked(messages: list[Any], error: PIIDetectionError) -> list[BaseMessage]:
    """Left in the thread, such a message would block each later turn, and other threads could recall it."""
    found = [match["value"] for match in error.matches]
    return [RemoveMessage(id=message.id) for message in messages if any(text in text_of(message) for text in found)]
