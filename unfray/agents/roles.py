"""`Role` and `Team`: objects over the team graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from operator import attrgetter, not_
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command, Interrupt

from unfray.actions.memory import RoleMemory
from unfray.actions.role import BaseRole, can_act
from unfray.agents.overrides import call_overridable, overridable
from unfray.errors import ConfigError
from unfray.graphs.team import team_graph
from unfray.messages.convert import to_messages
from unfray.messages.marks import marked, marks_of
from unfray.runs import StopReason, Usage, config_for, new_thread_id
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.graph import ThreadGraph
from unfray.runtime.runner import Resume, Runner
from unfray.runtime.thread import is_unfinished
from unfray.store import ThreadStore
from unfray.sync_bridge import run_sync
from unfray.team.recording import as_note
from unfray.team.steps import TeamSteps


@dataclass(frozen=True, kw_only=True)
class TeamResult:
    messages: list[BaseMessage]
    stop_reason: StopReason | None
    usage: Usage
    interrupts: list[Interrupt]


def _without_private(messages: list[BaseMessage]) -> list[BaseMessage]:
    """These are all of a thread's messages, so the loop is left to built-in functions, which run in C."""
    is_private = map(dict.get, map(attrgetter("response_metadata"), messages), repeat("private"))
    return list(compress(messages, map(not_, is_private)))


class Team:
    """Passes each message to the roles that watch its cause, until all are idle or a cap is reached."""

    def __init__(
        self,
        roles: Sequence["Role"],
        *,
        max_rounds: int = 20,
        max_total_tokens: int | None = None,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        thread_id: str | None = None,
    ) -> None:
        self.roles, self.thread_id = list(roles), thread_id or new_thread_id()
        self.checkpointer = checkpointer or ThreadStore(":memory:")
        self.graph = team_graph(TeamSteps(self.roles, max_rounds, max_total_tokens), self.checkpointer)
        for role in self.roles:
            role._team = self

    def run(self, message: Any = None) -> TeamResult:
        """Send a message; or go on, with None after a crash or a cap, and with a `Command` after a pause."""
        return run_sync(call_overridable(self.arun, message))

    @overridable
    async def arun(self, message: Any = None) -> TeamResult:
        if message is None:
            message = Resume(otherwise={"messages": []})
        elif not isinstance(message, Command):
            message = {"messages": to_messages(message)}
        outcome = await Runner(self.graph, self.thread_id).run(message)
        heard = _without_private(outcome.state["messages"])
        return TeamResult(
            messages=heard, stop_reason=outcome.stop_reason, usage=outcome.usage, interrupts=outcome.pauses
        )


class Role(BaseRole):
    """A character with actions and a memory. See docs/roles.md for its settings."""

    result: TeamResult | None = None
    """How the last `run` ended, and what it used."""

    def __init__(
        self,
        name: str | None = None,
        *,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        thread_id: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(name, **settings)
        self._team = Team([self], checkpointer=checkpointer, thread_id=thread_id)

    @property
    def graph(self) -> ThreadGraph:
        return self._team.graph

    def run(self, message: Any = None) -> BaseMessage | None:
        """Observe a message, think and act until at rest, and give the last output. None goes on after a crash."""
        return run_sync(call_overridable(self.arun, message))

    @overridable
    async def arun(self, message: Any = None) -> BaseMessage | None:
        if not can_act(self):
            raise ConfigError(f"{self.name} has nothing to do. Give it actions, or an act method of its own.")
        if not isinstance(message, Command | None):
            fresh = (each.model_copy(update={"id": None, "response_metadata": {}}) for each in to_messages(message))
            message = [marked(each, to=self.name) for each in fresh]
        self.result = await call_overridable(self._team.arun, message)
        for said in reversed(self.result.messages):
            if marks_of(said).get("role") == self.name:
                return said
            if marks_of(said).get("to") == self.name:  # no output has followed it
                break
        return None

    def _stored(self) -> RoleMemory:
        thread = thread_of(self._team.checkpointer, self._team.thread_id)
        if not (saved := run_sync(thread.checkpoint())):
            return RoleMemory()
        state = saved.checkpoint["channel_values"]
        return RoleMemory(self.name, state, thread.transcript(state, saved.checkpoint["id"]))

    def _store(self, messages: list[BaseMessage]) -> None:
        saved = run_sync(thread_of(self._team.checkpointer, self._team.thread_id).checkpoint())
        notes = {"messages": [as_note(self.name, message) for message in messages]}
        self.graph.update_state(config_for(self._team.thread_id), notes, None if is_unfinished(saved) else "observe")
