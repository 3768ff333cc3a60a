"""The steps of roles at work: one role at a time observes, then thinks and acts until it rests."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from unfray.actions.action import as_action
from unfray.actions.context import ActionContext
from unfray.actions.memory import RoleMemory
from unfray.actions.role import BaseRole, context_for, opening_actions
from unfray.errors import ConfigError, ModelError
from unfray.kinds import OFFSET
from unfray.runs import StopReason
from unfray.runtime.caps import Caps
from unfray.runtime.channels import Update
from unfray.runtime.execution import execute
from unfray.runtime.step import Step
from unfray.sync_bridge import offload
from unfray.team.recording import as_output, recorded
from unfray.team.state import TeamState, Work

_MAX_STEPS = {"react": 10, "by_order": 1000}


class TeamSteps:
    """Each public method is a node."""

    def __init__(self, roles: Sequence[BaseRole], max_rounds: int, max_total_tokens: int | None) -> None:
        self._roles = {role.name: role for role in roles}
        self._caps = Caps(max_rounds, max_total_tokens)
        if not roles or len(self._roles) < len(roles):
            raise ConfigError("A team needs at least one role, and a different name for each.")
        if max_rounds < 1 or (max_total_tokens is not None and max_total_tokens < 1):
            raise ConfigError("max_rounds and max_total_tokens must be at least 1.")

    async def begin(self, state: TeamState, step: Step) -> Update:
        """Work that a cap cut short goes on. A new message drops work that failed."""
        work = state.get("work") if state.get("stop_reason") == StopReason.MAX_TOKENS else None
        step.restart_usage()
        offset = {OFFSET: step.transcript.offset} if step.transcript.branch else {}
        return {"rounds": 0, "work": work, "capped": False, **offset}

    async def observe(self, state: TeamState, step: Step) -> Update:
        """Wake the next role in turn that takes in a new message."""
        observed: list[RoleMemory] = []
        for role in self._in_turn(after=state.get("last")):
            memory = RoleMemory(role.name, state, step.transcript)
            context = context_for(role, step.caller, memory)
            news = await offload(memory.news)
            taken = list(await _call(context, step, role.observe, news) or ()) if news else []
            if taken and (reason := self._caps.reached(rounds=state["rounds"], tokens=step.usage["total_tokens"])):
                return recorded(state, step, observed) | {"stop_reason": reason.value}
            await offload(memory.take_in, taken)
            observed.append(memory)
            if taken:
                queue = [*context.queue.items, *map(context.queue.pack, opening_actions(role))]
                work = Work(role=role.name, queue=queue, steps=0)
                woken = {"work": work, "last": role.name, "rounds": state["rounds"] + 1}
                return recorded(state, step, observed) | woken
        reason = StopReason.MAX_STEPS if state["capped"] else StopReason.DONE
        return recorded(state, step, observed) | {"stop_reason": reason.value}

    async def think(self, state: TeamState, step: Step) -> Update:
        role, work, context = self._at_work(state, step)
        if reason := self._caps.reached(tokens=step.usage["total_tokens"]):
            return {"stop_reason": reason.value}
        if work["steps"] >= (role.max_steps or _MAX_STEPS[role.mode]):
            return {"work": None, "capped": state["capped"] or role.mode == "react" or bool(work["queue"])}
        action = await _call(context, step, role.think)
        onward = (
            {**work, "next": context.queue.pack(as_action(action)), "queue": context.queue.items} if action else None
        )
        if not context.memory.notes:
            return {"work": onward}
        context.memory.take_in_own()
        return recorded(state, step, [context.memory]) | {"work": onward}

    async def act(self, state: TeamState, step: Step) -> Update:
        role, work, context = self._at_work(state, step)
        action = context.queue.unpack(work["next"])
        result = await _call(context, step, role.act, action)
        output = None if result is None else as_output(role.name, action.name, result)
        onward = {**work, "queue": context.queue.items, "steps": work["steps"] + 1}
        context.memory.take_in_own()
        return recorded(state, step, [context.memory], output) | {"work": onward}

    def _in_turn(self, after: str | None) -> list[BaseRole]:
        roles = list(self._roles.values())
        start = list(self._roles).index(after) + 1 if after in self._roles else 0
        return roles[start:] + roles[:start]

    def _at_work(self, state: TeamState, step: Step) -> tuple[BaseRole, Work, ActionContext]:
        work = state["work"]
        assert work
        if not (role := self._roles.get(work["role"])):
            raise ConfigError(f"The thread was left in the hands of {work['role']}, who is not in this team.")
        memory = RoleMemory(role.name, state, step.transcript)
        return role, work, context_for(role, step.caller, memory, work["queue"])


async def _call(context: ActionContext, step: Step, work: Callable[..., Any], *args: Any) -> Any:
    """A user's code, which may block or be a coroutine, in a run of either kind."""
    try:
        with context.entered():
            result = await execute(lambda: work(*args), None, None, step.run)
            while inspect.isawaitable(pending := result):
                result = await execute(None, lambda: pending, None, step.run)
    except BaseException as error:
        if step.caller.unfinished and not isinstance(error, ModelError):  # the code is left running, in mid-call
            step.add_usage(step.caller.unfinished.estimated_usage())
        raise
    return result
