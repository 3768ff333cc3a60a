"""`Role` and `Team`: objects over the team graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command, Interrupt

from unfray.actions.memory import RoleMemory
from unfray.actions.role import BaseRole, can_act
from unfray.errors import ConfigError
from unfray.graphs.team import team_graph
from unfray.messages.convert import to_messages
from unfray.messages.marks import marked
from unfray.runs import StopReason, Usage, config_for, new_thread_id
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.graph import ThreadGraph
from unfray.store import ThreadStore
from unfray.store.records import has_tasks
from unfray.sync_bridge import call_sync_or_async, run_sync
from unfray.team.recording import as_note
from unfray.team.steps import TeamSteps


@dataclass(frozen=True, kw_only=True)
class TeamResult:
    messages: list[BaseMessage]
    stop_reason: StopReason | None
    usage: Usage
    interrupts: list[Interrupt]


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
        return run_sync(self.arun(message))

    async def arun(self, message: Any = None) -> TeamResult:
        given: Command[Any] | dict[str, Any] | None
        if message is None:
            saved = await call_sync_or_async(self.graph.get_state, self.graph.aget_state, self._config)
            given = None if saved.tasks else {"messages": []}
        else:
            given = message if isinstance(message, Command) else {"messages": to_messages(message)}
        state: Any = await call_sync_or_async(self.graph.invoke, self.graph.ainvoke, given, self._config)
        heard = [message for message in state["messages"] if not message.response_metadata.get("private")]
        pauses = list(state.get("__interrupt__", ()))
        return TeamResult(messages=heard, stop_reason=state["stop_reason"], usage=state["usage"], interrupts=pauses)

    @property
    def _config(self) -> RunnableConfig:
        return config_for(self.thread_id)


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
        return run_sync(self.arun(message))

    async def arun(self, message: Any = None) -> BaseMessage | None:
        if not can_act(self):
            raise ConfigError(f"{self.name} has nothing to do. Give it actions, or an act method of its own.")
        if not isinstance(message, Command | None):
            fresh = (each.model_copy(update={"id": None, "response_metadata": {}}) for each in to_messages(message))
            message = [marked(each, to=self.name) for each in fresh]
        self.result = await self._team.arun(message)
        own = (m for m in reversed(self.result.messages) if self.name in map(m.response_metadata.get, ("role", "to")))
        last = next(own, None)  # its latest output, or the message to it if none followed
        return last if last and "role" in last.response_metadata else None

    def _stored(self) -> RoleMemory:
        thread = thread_of(self._team.checkpointer, self._team.thread_id)
        if not (saved := run_sync(thread.checkpoint())):
            return RoleMemory()
        state = saved.checkpoint["channel_values"]
        return RoleMemory(self.name, state, thread.transcript(state, saved.checkpoint["id"]))

    def _store(self, messages: list[BaseMessage]) -> None:
        saved = run_sync(thread_of(self._team.checkpointer, self._team.thread_id).checkpoint())
        is_unfinished = saved and has_tasks(saved.checkpoint["channel_values"])
        notes = {"messages": [as_note(self.name, message) for message in messages]}
        self.graph.update_state(config_for(self._team.thread_id), notes, None if is_unfinished else "observe")
