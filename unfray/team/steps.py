"""The steps of roles at work: one role at a time observes, then thinks and acts until it rests."""

import inspect
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langgraph.graph import add_messages
from pydantic import BaseModel
from typing_extensions import TypedDict

from unfray.actions import Actor
from unfray.actions.scene import Scene
from unfray.errors import ConfigError, ModelError
from unfray.messages.marks import as_json, marked, stamped
from unfray.runs import StopReason
from unfray.runtime.caps import Caps
from unfray.runtime.channels import RunOutput, Update
from unfray.runtime.execution import execute
from unfray.runtime.step import Step


class TeamInput(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]


class TeamState(TeamInput, RunOutput, total=False):
    rounds: int  # how often a role was woken in this run
    seen: dict[str, int]  # for each role, how many messages it has observed
    memories: dict[str, list[str]]  # for each role, the ids of the messages that it has taken in
    work: dict[str, Any] | None  # the role in hand, its queue, its next action and its steps so far
    last: str  # the role that worked last
    capped: bool


def memory_of(name: str, state: Mapping[str, Any]) -> list[BaseMessage]:
    """What a role made, noted or took in, in the order of the thread."""
    taken = set(state.get("memories", {}).get(name, ()))
    return [m for m in state.get("messages", []) if m.id in taken or m.response_metadata.get("role") == name]


def noted(role: Actor, message: BaseMessage) -> BaseMessage:
    return marked(stamped(message), role=role.name, private=True).model_copy(update={"id": str(uuid.uuid4())})


@dataclass
class Crew:
    """Each public method is a node."""

    roles: Sequence[Actor]
    max_rounds: int
    max_total_tokens: int | None

    def __post_init__(self) -> None:
        self._caps = Caps(self.max_rounds, self.max_total_tokens)
        self._named = {role.name: role for role in self.roles}
        if not self.roles or len(self._named) < len(self.roles):
            raise ConfigError("A team needs at least one role, and a different name for each.")
        if self.max_rounds < 1 or (self.max_total_tokens is not None and self.max_total_tokens < 1):
            raise ConfigError("max_rounds and max_total_tokens must be at least 1.")

    async def begin(self, state: TeamState, step: Step) -> Update:
        """Work that a cap cut short goes on. A new message drops work that failed."""
        work = state.get("work") if state.get("stop_reason") == StopReason.MAX_TOKENS else None
        step.restart_usage()
        return {"rounds": 0, "work": work, "capped": False}

    async def observe(self, state: TeamState, step: Step) -> Update:
        """Wake the next role in turn that takes in a new message."""
        messages, seen, names = state["messages"], dict(state.get("seen", {})), list(self._named)
        start = names.index(state["last"]) + 1 if state.get("last") in names else 0
        for role in (*self.roles[start:], *self.roles[:start]):
            news = [m for m in messages[seen.get(role.name, 0) :] if _is_news(m, role)]
            scene = Scene(step.caller, role._models, role, memory_of(role.name, state))
            taken = list(await _call(scene, step, role.observe, news) or ()) if news else []
            if taken and (reason := self._caps.reached(rounds=state["rounds"], tokens=step.usage["total_tokens"])):
                return {"seen": seen, "stop_reason": reason.value}
            seen[role.name] = len(messages)
            if taken:
                return _woken(role, scene, taken, state) | {"seen": seen}
        reason = StopReason.MAX_STEPS if state["capped"] else StopReason.DONE
        return {"seen": seen, "stop_reason": reason.value}

    async def think(self, state: TeamState, step: Step) -> Update:
        role, work, scene = self._at_work(state, step)
        if self._caps.reached(tokens=step.usage["total_tokens"]):
            return {"stop_reason": StopReason.MAX_TOKENS.value}
        if work["steps"] >= (role.max_steps or (10 if role.mode == "react" else 1000)):
            capped = state["capped"] or role.mode == "react" or bool(scene.queue)
            return {"work": None, "capped": capped}
        action = await _call(scene, step, role.think)
        onward = action and work | {"next": role._packed(action), "queue": scene.queue}
        notes = _notes(role, scene.memory, state)
        return {"work": onward, "messages": notes}

    async def act(self, state: TeamState, step: Step) -> Update:
        role, work, scene = self._at_work(state, step)
        action = role._unpacked(work["next"])
        output = await _call(scene, step, role.act, action)
        said = _notes(role, scene.memory, state)
        if output is not None:
            message = output if isinstance(output, BaseMessage) else AIMessage(_as_text(output))
            said = [note for note in said if note.content != message.content]  # the output is remembered anyway
            message = marked(stamped(message), role=role.name, cause=action.name, private=False)
            said.append(message.model_copy(update={"id": str(uuid.uuid4()), "name": role.name}))
        onward = work | {"queue": scene.queue, "steps": work["steps"] + 1}
        return {"work": onward, "messages": said}

    def _at_work(self, state: TeamState, step: Step) -> tuple[Actor, dict[str, Any], Scene]:
        work = state["work"] or {}
        if not (role := self._named.get(work["role"])):
            raise ConfigError(f"The thread was left in the hands of {work['role']}, who is not in this team.")
        return role, work, Scene(step.caller, role._models, role, memory_of(role.name, state), list(work["queue"]))


async def _call(scene: Scene, step: Step, work: Callable[..., Any], *args: Any) -> Any:
    """A user's code, which may block or be a coroutine, in a run of either kind."""
    try:
        with scene.entered():
            result = await execute(lambda: work(*args), None, None, step.run)
            while inspect.isawaitable(pending := result):
                result = await execute(None, lambda: pending, None, step.run)
    except BaseException as error:
        if step.caller.unfinished and not isinstance(error, ModelError):  # the code is left running, in mid-call
            step.add_usage(step.caller.unfinished.estimated_usage())
        raise
    return result


def _woken(role: Actor, scene: Scene, taken: list[BaseMessage], state: TeamState) -> Update:
    """The update by which a role remembers what it took in, and sets to work."""
    memories = state.get("memories", {})
    ids = [*memories.get(role.name, ()), *(message.id for message in taken)]
    return {
        "work": {"role": role.name, "queue": [*scene.queue, *role._agenda()], "steps": 0},
        "memories": memories | {role.name: ids},
        "last": role.name,
        "messages": _notes(role, scene.memory, state),
        "rounds": state["rounds"] + 1,
    }


def _is_news(message: BaseMessage, role: Actor) -> bool:
    marks = message.response_metadata
    return marks.get("role") != role.name and not marks.get("private")


def _notes(role: Actor, memory: list[BaseMessage], state: TeamState) -> list[BaseMessage]:
    """What the role added to its memory in this step."""
    return [noted(role, message) for message in memory[len(memory_of(role.name, state)) :]]


def _as_text(output: Any) -> str:
    if isinstance(output, BaseModel):
        return output.model_dump_json()
    return output if isinstance(output, str) else as_json(output)
