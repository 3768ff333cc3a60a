"""The memory node. Its work is that of `unfray.memory.step`."""

from dataclasses import dataclass
from typing import cast

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from unfray.kinds import OFFSET
from unfray.memory.state import has_read_on
from unfray.memory.transcript import Transcript, count_through
from unfray.memory.view import View
from unfray.memory.viewing import Preamble, build_view
from unfray.models.call import Caller
from unfray.models.relay import is_streamed
from unfray.nodes.spec import AgentSpec, spec_for_run
from unfray.nodes.state import AgentState, opens_turn
from unfray.nodes.viewing import view_of
from unfray.runs import run_of, unannounced
from unfray.runtime.channels import Update
from unfray.runtime.nesting import earlier_memory, keep_memory
from unfray.runtime.ownership import claim_thread
from unfray.runtime.step import Node, Step, node


def memory_node(spec: AgentSpec) -> Node:
    """Put it before the model node, which builds its request from what this one leaves in the state."""

    async def memory(before: AgentState, step: Step) -> Update:
        if spec.memory.scope == "user":
            await claim_thread(step.transcript, step.config, step.run)
        earlier = cast(AgentState, await earlier_memory(before, step.transcript, step.config))
        state = await remember(spec_for_run(spec, step.config), before | earlier, step, may_fold_ahead=True)
        if has_read_on(before | earlier, state):
            await keep_memory(state, step.transcript, step.config)
        changed = {name: value for name, value in state.items() if value is not before.get(name)}
        update = {name: value for name, value in changed.items() if name != OFFSET and value != before.get(name)}
        if OFFSET not in before:
            update[OFFSET] = 0
        return update | step.fold_away(count_through(state["messages"], state["fold"].get("to")))

    return node(memory, free=spec.memory.embeddings is None)


async def remember(spec: AgentSpec, before: AgentState, step: Step, *, may_fold_ahead: bool = False) -> AgentState:
    """The state from which the next request can be built."""
    state, fresh = before.copy(), opens_turn(before)
    state["stop_reason"], state["messages_offset"] = None, step.transcript.offset
    if fresh:
        step.restart_usage()
        state["turn"] = {}
        for stale in ("draft", "structured_response"):
            if before.get(stale):
                state[stale] = None
    await spec.memory_step.catch_up(state, step.transcript, step.caller, opens_turn=fresh)
    step.add_usage(state["fold"].pop("unbilled", None))
    state["usage"] = step.usage
    view = await view_of(spec, state, step)
    await spec.memory_step.make_room(state, view, step.transcript, step.caller, opens_turn=fresh)
    state["usage"] = step.usage
    if may_fold_ahead and spec.memory.summary and is_streamed(step.config):  # other callers would wait just as long
        step.run.afterwards = _FoldAhead(spec, view, step.config)
    return state


@dataclass
class _FoldAhead:
    spec: AgentSpec
    view: View  # of the turn's last request
    config: RunnableConfig

    async def is_due(self) -> bool:
        _, update = run_of(self.config).last_result
        answer = update.get("messages") if isinstance(update, dict) else None
        if not (isinstance(answer, list) and answer and all(isinstance(each, BaseMessage) for each in answer)):
            return True  # another node came after the model's, so only the state can tell
        return await self.spec.memory_step.is_fold_near(self.view, answer)

    async def run(self, state: AgentState, transcript: Transcript) -> Update:
        if not state.keys() >= {"messages", "fold", OFFSET}:
            return {}
        preamble = Preamble(self.view.prompt, self.view.prompt_blocks, self.view.tools, self.view.own_tools)
        view = await build_view(self.spec.memory, preamble, state, transcript)
        return await self.spec.memory_step.fold_ahead(state, view, Caller(unannounced(self.config)))
