"""The memory node. Its work is that of `unfray.memory.step`."""

from functools import partial
from typing import cast

from langchain_core.runnables import RunnableConfig

from unfray.kinds import OFFSET
from unfray.memory.state import has_read_on
from unfray.memory.transcript import Transcript, count_through
from unfray.memory.viewing import Preamble, build_view
from unfray.models.call import Caller
from unfray.models.relay import is_streamed
from unfray.nodes.spec import AgentSpec
from unfray.nodes.state import AgentState, opens_turn
from unfray.nodes.viewing import view_of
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
        state = await remember(spec.for_run(step.config), before | earlier, step, may_fold_ahead=True)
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
    if may_fold_ahead and is_streamed(step.config):  # a caller who gets the answer whole would wait just as long
        preamble = Preamble(view.prompt, view.prompt_blocks, view.tools, view.own_tools)
        step.run.afterwards = partial(_fold_ahead, spec, preamble, step.config)
    return state


async def _fold_ahead(
    spec: AgentSpec, preamble: Preamble, config: RunnableConfig, state: AgentState, transcript: Transcript
) -> Update:
    if not state.keys() >= {"messages", "fold", OFFSET}:
        return {}
    view = await build_view(spec.memory, preamble, state, transcript)
    return await spec.memory_step.fold_ahead(state, view, Caller(config))
