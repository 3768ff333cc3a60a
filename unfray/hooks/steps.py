"""The nodes of an agent with middleware: its hooks, and those that keep a turn's books whichever way hooks jump."""

from dataclasses import replace
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from unfray.hooks.hook import Hook
from unfray.hooks.messages import changes_in, copy_of
from unfray.hooks.personal_data import Scrubber
from unfray.messages.marks import marks_of
from unfray.models.endings import ending_of
from unfray.nodes.model import ends_with_round
from unfray.nodes.spec import AgentSpec, spec_for_run
from unfray.nodes.state import HAS_SPOKEN, AgentState, opens_turn
from unfray.runs import NodeUpdate, StopReason, run_of
from unfray.runtime.channels import Update
from unfray.runtime.step import Node, Step, node, task_node
from unfray.sync_bridge import call_sync_or_async
from unfray.upstream import CONFIG_KEY_SCRATCHPAD, RunnableCallable

BEGIN_TURN, END_TURN = "begin_turn", "end_turn"


def hook_node(hook: Hook, scrubber: Scrubber) -> Node:
    runnable = RunnableCallable(hook.blocking, hook.waiting, name=hook.node, trace=False)

    async def run(state: AgentState, config: RunnableConfig) -> Any:
        try:
            result = await call_sync_or_async(runnable.invoke, runnable.ainvoke, copy_of(state), config)
        except GraphBubbleUp:
            raise
        except BaseException as error:
            del config["configurable"][CONFIG_KEY_SCRATCHPAD].resume[-1:]  # or no other answer could take its place
            run_of(config).salvage = _left_by_failure(state, scrubber, error)
            raise
        if isinstance(result, Command) and result.graph is None:
            return replace(result, update=changes_in(result.update, state))
        return changes_in(result, state)

    return task_node(run, hook.node)


def begin_turn(scrubber: Scrubber) -> Node:
    async def begin_turn(state: AgentState, step: Step) -> Update:
        if not opens_turn({"messages": state["messages"], "stop_reason": state.get("stop_reason")}):
            return {HAS_SPOKEN: True}
        step.restart_usage()
        update: Update = {name: None for name in ("draft", "structured_response") if state.get(name)}
        if step.run.outer and (unblocked := scrubber.unblocked(state["messages"])):
            update["messages"] = unblocked
        return update | {HAS_SPOKEN: False}

    return node(begin_turn, free=True)


def end_round(spec: AgentSpec) -> Node:
    """No hook is to run for a model call that will not be made."""

    async def end_round(state: AgentState, step: Step) -> Update:
        is_over = ends_with_round(spec_for_run(spec, step.config), state, step)
        return {"stop_reason": StopReason.DONE.value} if is_over else {}

    return node(end_round, free=True)


def end_turn(scrubber: Scrubber) -> Node:
    async def end_turn(state: AgentState, step: Step) -> Update:
        changes = scrubber.changes(state["messages"]) if opens_turn(state) else []
        return {"stop_reason": _reason_to_stop(state)} | ({"messages": changes} if changes else {})

    return node(end_turn, free=True)


def _reason_to_stop(state: AgentState) -> str:
    reason, last = state.get("stop_reason"), state["messages"][-1] if state["messages"] else AIMessage("")
    was_stopped = reason in (StopReason.PAUSED, StopReason.CANCELLED, StopReason.ERROR)
    if reason is None or (was_stopped and marks_of(last).keys().isdisjoint({"interrupted", "withheld"})):  # it went on
        return marks_of(last).get("limit") or ending_of(last).value
    return str(reason)


def _left_by_failure(state: AgentState, scrubber: Scrubber, error: BaseException) -> NodeUpdate | None:
    """A blocked message ends its turn. After any other failure, the turn can begin again with what was redacted."""
    is_blocked = isinstance(error, PIIDetectionError)
    if not (is_blocked or opens_turn(state)) or not (changes := scrubber.changes(state["messages"])):
        return None
    is_over = is_blocked or any(isinstance(change, RemoveMessage) for change in changes)
    return NodeUpdate(END_TURN if is_over else BEGIN_TURN, {"messages": changes})
