"""The step wrapper. It makes a coroutine a node for sync and async runs, and does what every step needs done."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias

from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command

from unfray.errors import InputError, ModelError
from unfray.kinds import OFFSET
from unfray.memory.transcript import Transcript
from unfray.messages.convert import type_of
from unfray.messages.marks import marks_of
from unfray.models.call import Caller
from unfray.models.redaction import redact, with_redaction
from unfray.runs import NodeUpdate, Usage, checkpoint_of, run_of, total
from unfray.runtime.channels import Update
from unfray.runtime.checkpointers import may_fold_away, transcript_in
from unfray.sync_bridge import insistent, run_sync
from unfray.upstream import CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_TASK_ID, RunnableCallable

Node: TypeAlias = Runnable[Any, Any]


class Step:
    """What a step is given beside the state. The calls that it makes through `caller` are added to `usage` for it."""

    def __init__(self, state: Mapping[str, Any], config: RunnableConfig) -> None:
        self.config, self.run, self.caller = config, run_of(config), Caller(config)
        self.if_stopped: Callable[[], Update] = dict  # gives what is to be saved if the step is cancelled or fails
        self.commands: Sequence[Command[Any]] = ()  # further updates, which follow the step's own
        self._state = state
        self._other_usage = total(state.get("usage"))

    @cached_property
    def transcript(self) -> Transcript:
        return transcript_in(self._state, self.config)

    @property
    def usage(self) -> Usage:
        """What the run has used, this step included."""
        return total(self._other_usage, self.caller.usage)

    def add_usage(self, *parts: Mapping[str, Any] | None) -> None:
        """Count calls that were not made through `caller`."""
        self._other_usage = total(self._other_usage, *parts)

    def restart_usage(self) -> None:
        """For a run's first step. The state still holds what the last run used."""
        self._other_usage = total()

    def new_input(self, *, read_mark: str, start: int = 0) -> list[BaseMessage]:
        """The user's messages that the graph has not taken up yet. It gives the mark to those that it has."""
        messages = self._state.get("messages", [])[start:]
        return [m for m in messages if type_of(m) == "human" and not marks_of(m).get(read_mark)]

    @contextmanager
    def undone_if_refused(self, new: Sequence[BaseMessage], fields: Update, *, last_node: str) -> Iterator[None]:
        """Input is saved before a step can refuse it, and would be refused in every later run. So it is taken back."""
        try:
            yield
        except InputError:
            self.run.salvage = NodeUpdate(last_node, fields | {"messages": _removals(new)})
            raise

    def fold_away(self, count: int) -> Update:
        """The update by which the state's first messages leave it, if a store holds them. `transcript` keeps them."""
        if not (count and self.transcript.branch and may_fold_away(self._state, self.config)):
            return {}
        return {"messages": _removals(self._state["messages"][:count]), OFFSET: self.transcript.offset + count}

    def completed(self, update: Update) -> Update:
        """With the usage, and with no reason to stop unless the step gives one."""
        has_changed = self.caller.usage["calls"] or self.usage != self._state.get("usage")
        return {"stop_reason": None, **({"usage": self.usage} if has_changed else {})} | update

    def salvage(self, error: BaseException, retry_after: str | None) -> NodeUpdate | None:
        """What the run is to save of this step, which has failed or was cancelled."""
        left, metadata = self.if_stopped(), self.config["metadata"]
        if retry_after is None:
            return NodeUpdate(metadata["langgraph_node"], self.completed(left)) if left else None
        if metadata.get("run_id") and not isinstance(error, ModelError):
            return None  # a server sends a run again if its worker stops, and knows it by its own last checkpoint
        has_used = self.usage != total(self._state.get("usage"))
        has_answers = bool(self.config["configurable"][CONFIG_KEY_SCRATCHPAD].resume)  # which saving would drop
        return NodeUpdate(retry_after, self.completed(left)) if left or (has_used and not has_answers) else None


def node(work: Callable[[Any, Step], Awaitable[Update]], *, retry_after: str | None = None, free: bool = False) -> Node:
    """A step of a graph. `retry_after` names a node whose edges lead back to it, so that it can be taken again.

    Without one, whatever a stopped step leaves is saved as its result. A `free` step changes nothing outside the state,
    so its result need not reach the disk unless it has called a model.
    """

    async def run(state: Any, config: RunnableConfig) -> Update | list[Command[Any]]:
        step = Step(state, config)
        try:
            update = step.completed(await work(state, step))
            if free and not step.caller.usage["calls"] and (branch := step.transcript.branch):
                branch.cost_nothing(config["configurable"][CONFIG_KEY_TASK_ID])
            return [Command(update=update), *step.commands] if step.commands else update
        except GraphBubbleUp:  # a pause, from which the step goes on
            raise
        except BaseException as error:
            if not (isinstance(error, InputError) and step.run.salvage):  # refused input is taken back, not tried again
                step.run.salvage = step.salvage(error, retry_after) or step.run.salvage
            raise

    return task_node(run, work.__name__)


def task_node(work: Callable[[Any, RunnableConfig], Awaitable[Any]], name: str) -> Node:
    """A node whose update stays as it is, for tasks that run side by side."""

    async def guarded(given: Any, config: RunnableConfig) -> Any:
        run = run_of(config)
        run.check()
        run.namespace, _ = checkpoint_of(config)
        try:
            update = await work(given, with_redaction(config))
        except GraphInterrupt:
            run.paused = True
            raise
        except Exception as error:
            redact(error)  # LangGraph saves it, and shows it to whoever streams the run
            raise
        run.last_result = config.get("configurable", {}).get(CONFIG_KEY_TASK_ID), update
        return update

    def blocking(given: Any, config: RunnableConfig) -> Any:
        return run_sync(guarded(given, config))

    async def waiting(given: Any, config: RunnableConfig) -> Any:
        return await insistent(guarded(given, config))

    return RunnableCallable(blocking, waiting, name=name, trace=False)


def _removals(messages: Sequence[BaseMessage]) -> list[RemoveMessage]:
    return [RemoveMessage(id=str(message.id)) for message in messages]
