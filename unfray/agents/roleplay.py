"""`RolePlaying`: one play on the role-play graph, run to its end or a round at a time."""

import math
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command, Interrupt

from unfray.agents.chat import ChatAgentResponse
from unfray.agents.overrides import call_overridable, overridable
from unfray.errors import ConfigError, InputError, ModelError
from unfray.graphs.roleplay import UNTIL_ROUND, play_graph
from unfray.messages.convert import to_messages
from unfray.messages.marks import calls_of, is_accepted, marks_of, side_of, text_of
from unfray.models.endpoint import ModelLike
from unfray.roleplay import prompts
from unfray.roleplay.script import Side, is_interrupted
from unfray.roleplay.spec import PlaySpec
from unfray.runs import StopReason, Usage, config_for, new_thread_id, total
from unfray.runtime.outcome import Outcome
from unfray.runtime.runner import Resume, Runner
from unfray.store import ThreadStore
from unfray.sync_bridge import call_sync_or_async, run_sync
from unfray.text import Phrase

_STOPPED = Phrase("(The play has stopped: {reason}.)", "（演出已结束：{reason}。）")


class Player(NamedTuple):
    role_name: str
    system_message: str


@dataclass(frozen=True, kw_only=True)
class PlayResult:
    """`usage` has an entry for `assistant`, `user`, `other` (specifier, planner, critic, deliverable) and `total`."""

    task: str
    specified_task: str
    plan: list[str]
    messages: list[BaseMessage]
    rounds: int
    stop_reason: StopReason | None
    usage: dict[str, Usage]
    deliverable: str | None
    interrupts: list[Interrupt]


def result_of(outcome: Outcome) -> PlayResult:
    state = outcome.state
    usage = {"assistant": total(), "user": total(), "other": total()} | state.get("usage_by_side", {})
    return PlayResult(
        task=state["task"],
        specified_task=state.get("specified_task", state["task"]),
        plan=state.get("plan", []),
        messages=state["messages"],
        rounds=state["rounds"],
        stop_reason=outcome.stop_reason,
        usage=usage | {"total": total(*usage.values())},
        deliverable=state.get("deliverable"),
        interrupts=outcome.pauses,
    )


class RolePlaying:
    """With the same checkpointer and `thread_id`, a play goes on where it was. See docs/roleplay.md for the options."""

    def __init__(
        self,
        assistant_role_name: str,
        user_role_name: str,
        task_prompt: str,
        *,
        model: ModelLike = None,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        thread_id: str | None = None,
        **options: Any,
    ) -> None:
        if not task_prompt.strip():
            raise ConfigError("task_prompt is empty. Say what the two are to do.")
        if unknown := options.keys() - {each.name for each in fields(PlaySpec)}:
            raise ConfigError(f"A role-play has no option {min(unknown)}. See docs/roleplay.md or docs/coming-from.md.")
        self.task_prompt, self.thread_id = task_prompt, thread_id or new_thread_id()
        self.checkpointer = checkpointer or ThreadStore(":memory:")
        self._spec = PlaySpec(model, assistant_role_name=assistant_role_name, user_role_name=user_role_name, **options)
        self.graph = play_graph(self._spec, self.checkpointer)

    @property
    def specified_task_prompt(self) -> str:
        """The task that is played. The first use of this, or of the two agents, calls the specifier."""
        return str(run_sync(self._prepared())["specified_task"])

    @property
    def assistant_agent(self) -> Player:
        return self._player("assistant")

    @property
    def user_agent(self) -> Player:
        return self._player("user")

    def init_chat(self) -> BaseMessage:
        """The message for the first `step`: what the user side is to answer."""
        return self._heard(run_sync(self._prepared()))

    def step(self, input_msg: Any = None) -> tuple[ChatAgentResponse, ChatAgentResponse]:
        """One round: the assistant's response, and the user side's, which came first.

        `input_msg` is what the user side hears: the last solution, which you may edit. A `Command` answers a pause.
        """
        return run_sync(call_overridable(self.astep, input_msg))

    @overridable
    async def astep(self, input_msg: Any = None) -> tuple[ChatAgentResponse, ChatAgentResponse]:
        state = await self._prepared()
        info: dict[str, Any] = {}
        if input_msg is not None and not isinstance(input_msg, Command) and not state.get("stop_reason"):
            await self._hear(state, text_of(to_messages(input_msg)[-1]))
        start = _round_start(state["messages"])
        try:
            outcome = await self._advance(input_msg if isinstance(input_msg, Command) else None, state["rounds"] + 1)
        except ModelError as error:
            outcome, info = await self._status(), {"error": str(error), "fault": error.fault}
        result = result_of(outcome)
        info["stop_reason"] = result.stop_reason
        if result.interrupts:
            info["interrupt"] = result.interrupts
        script = self._spec.script(outcome.state)
        stopped = AIMessage(script.say(_STOPPED, reason=info.get("error", result.stop_reason)))
        turns = (m for m in result.messages[start:] if not calls_of(m) and not marks_of(m).get("referee"))
        said = [message for message in turns if not is_interrupted(message)]

        def response(side: Side) -> ChatAgentResponse:
            spoken = next((message for message in reversed(said) if side_of(message) == side), stopped)
            ended = result.stop_reason not in (None, StopReason.PAUSED)
            return ChatAgentResponse([spoken], ended, info | {"usage": result.usage[side]})

        return response("assistant"), response("user")

    def run(self, resume: Command[Any] | None = None) -> PlayResult:
        """Play to the end, or to a pause, which `resume` answers."""
        return run_sync(call_overridable(self.arun, resume))

    @overridable
    async def arun(self, resume: Command[Any] | None = None) -> PlayResult:
        await self._status()
        return result_of(await self._advance(resume))

    async def _status(self) -> Outcome:
        """Refuses a thread that holds another play."""
        saved = await Runner(self.graph, self.thread_id, all_fields=True).status()
        if saved.state.get("task", self.task_prompt).strip() != self.task_prompt.strip():
            raise InputError(f"Thread {self.thread_id!r} holds a role-play of another task. Choose another thread.")
        return saved

    async def _advance(self, resume: Command[Any] | None, until_round: float = math.inf) -> Outcome:
        runner = Runner(self.graph, self.thread_id, {"configurable": {UNTIL_ROUND: until_round}})
        return await runner.run(resume or Resume(otherwise={"task": self.task_prompt}))

    async def _prepared(self) -> dict[str, Any]:
        """The state, once the task is specified."""
        state = (await self._status()).state
        return state if state.keys() >= {"specified_task", "rounds"} else (await self._advance(None, 0)).state

    async def _hear(self, state: dict[str, Any], text: str) -> None:
        heard = self._heard(state)
        if text != text_of(heard):
            edit = {"messages": [heard.model_copy(update={"content": text})]} if state["rounds"] else {"opening": text}
            await call_sync_or_async(
                self.graph.update_state, self.graph.aupdate_state, config_for(self.thread_id), edit, "deliver"
            )

    def _heard(self, state: dict[str, Any]) -> BaseMessage:
        opening = state.get("opening") or self._spec.script(state).say(prompts.OPENING)
        solutions = (m for m in reversed(state["messages"]) if is_accepted(m) and side_of(m) == "assistant")
        return next(solutions, AIMessage(opening, name=state["assistant_role_name"]))

    def _player(self, side: Side) -> Player:
        state = run_sync(self._prepared())
        return Player(state[f"{side}_role_name"], self._spec.prompt(side, state))


def _round_start(messages: list[BaseMessage]) -> int:
    """The position after the last solution, or else after the opening."""
    backwards = reversed(range(len(messages)))
    return next((at for at in backwards if messages[at].type == "ai" and is_accepted(messages[at])), 0) + 1
