"""The edges of a turn on a checkpointed thread: mending what came before it, and closing it."""

import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver, CheckpointTuple
from langgraph.graph import END, START, add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateUpdate

from unfray.errors import InputError, StoreError
from unfray.kinds import OFFSET, kind_of
from unfray.memory.archive import Archive
from unfray.messages.convert import to_messages
from unfray.messages.marks import calls_of, stamped
from unfray.nodes.state import StopField
from unfray.runs import Run, StopReason
from unfray.runtime import attempts
from unfray.runtime.intake import admit
from unfray.runtime.resent import branch_off, may_repeat, read_history
from unfray.store import ThreadStore
from unfray.store.branch import Branch
from unfray.store.records import has_tasks
from unfray.sync_bridge import call_sync_or_async, offload
from unfray.upstream import CONFIG_KEY_CHECKPOINTER, NULL_TASK_ID, TASKS

log = logging.getLogger("unfray")


@dataclass
class Turn:
    """The caller holds the thread's lock."""

    graph: CompiledStateGraph[Any, Any, Any, Any]
    saver: BaseCheckpointSaver[Any]
    thread_id: str
    checkpoint_id: str | None  # where the turn starts, if not at the thread's latest

    async def load(self) -> CheckpointTuple | None:
        saved = await self._peek(self.checkpoint_id)
        if self.checkpoint_id and not saved:
            raise StoreError(
                f"Thread {self.thread_id!r} has no checkpoint {self.checkpoint_id}. "
                "A ThreadStore keeps one for the end of each turn."
            )
        kind = kind_of(saved.metadata, saved.checkpoint["channel_versions"]).name if saved else ""
        if kind not in (
            "",
            kind_of({}, self.graph.channels).name,
        ):  # this graph would drop the state that it does not know
            raise InputError(f"Thread {self.thread_id!r} belongs to the {kind} graph. Choose another thread.")
        return saved

    async def settle_address(self) -> None:
        """Naming the latest checkpoint is no time travel, which would run its finished tools again."""
        if self.checkpoint_id:
            latest = await self._peek()
            if latest and latest.checkpoint["id"] == self.checkpoint_id:
                self.checkpoint_id = None

    async def has_begun(self, run_id: Any) -> bool:
        """Whether the checkpoint is this run's own. A server sends a run again, input and all, if its worker died."""
        saved = await self.load() if run_id else None
        return saved is not None and saved.metadata.get("run_id") == run_id

    async def carry_over(self, cut_off: CheckpointTuple, to: RunnableConfig) -> None:
        """Let a checkpoint that takes an unfinished one's place know which tools had begun."""
        notes = [(attempts.BEGUN, call_id) for call_id in attempts.begun(cut_off.pending_writes or ())]
        if notes:
            await call_sync_or_async(self.saver.put_writes, self.saver.aput_writes, to, notes, str(uuid.uuid4()))

    async def open(self, given: dict[str, Any]) -> dict[str, Any]:
        """New input, made ready. An unfinished turn keeps its finished results, and its other calls are closed."""
        saved = await self.load()
        cut_off = saved if saved and has_tasks(saved.checkpoint["channel_values"]) else None
        if cut_off and not self.checkpoint_id:
            await self._mend(cut_off)
            saved = await self.load()
        if saved and "messages" in given and takes_messages(self.graph):
            new, saved = await self._aligned(given["messages"], saved)
            given = given | {"messages": new}
        state = await self.admitted(given, saved)
        if not (cut_off and saved):
            return state
        messages = state.get("messages", [])
        results = takewhile(lambda message: isinstance(message, ToolMessage), messages)
        closing = _closing(cut_off, [*self._archive(saved).messages, *results])
        return state | {"messages": closing + messages} if closing else state

    async def admitted(self, given: dict[str, Any], saved: CheckpointTuple | None) -> dict[str, Any]:
        if "messages" not in given or not takes_messages(self.graph):
            return given
        messages, amended = await offload(admit, given["messages"], self._archive(saved))
        if self.checkpoint_id and amended:
            self.checkpoint_id = amended
        return given | {"messages": messages}

    async def close(self, run: Run, failure: StopReason | None) -> None:
        """Save what a failed step left, say why the run stopped, and drop the steps of a turn that is over."""
        if failure and run.salvage:
            node, update = run.salvage
            await self._update(update | {"stop_reason": failure.value}, node)
        elif failure is StopReason.CANCELLED:
            state = await call_sync_or_async(self.graph.get_state, self.graph.aget_state, self._address())
            if state.tasks and not state.next:  # the step had finished
                await self._update(None, END)
        if (failure or run.paused) and not run.salvage:
            await self._note(failure or StopReason.PAUSED)
        if not run.paused and (branch := self._branch()):
            await offload(branch.end_turn)

    async def _aligned(self, given: Any, saved: CheckpointTuple) -> tuple[list[BaseMessage], CheckpointTuple]:
        """What is new in a history, and the checkpoint that it follows: a new branch's, if the history differs."""
        thread, kind = self._archive(saved), kind_of({}, self.graph.channels).name
        is_long = isinstance(given, list | tuple) and len(given) > 1
        messages = await offload(to_messages, given) if is_long else to_messages(given)
        if not may_repeat(messages, thread):
            return messages, saved
        pinned = saved.checkpoint["channel_values"].get("fold", {}).get("pinned", []) if kind == "agent" else []
        may_branch = kind in ("", "agent")  # a play or a book is never taken back on a guess
        new, rewrite = await offload(read_history, messages, thread, pinned, may_branch=may_branch)
        if not rewrite:
            return new, saved
        if thread.branch:
            branched = await offload(thread.branch.rewrite, *rewrite)
        else:
            branched = await branch_off(self.saver, saved, rewrite)
        if self.checkpoint_id:
            self.checkpoint_id = branched
        return new, await self.load() or saved

    async def _peek(self, checkpoint_id: str | None = None) -> CheckpointTuple | None:
        """A checkpoint, or the latest, to be read and not changed."""
        if isinstance(self.saver, ThreadStore):
            return await offload(self.saver._tuple, self._address(checkpoint_id), shared=True)
        return await call_sync_or_async(self.saver.get_tuple, self.saver.aget_tuple, self._address(checkpoint_id))

    async def _mend(self, saved: CheckpointTuple) -> None:
        unread = saved.checkpoint["channel_values"].get(START)
        try:  # not under this run's id, or LangGraph would take the run for a repeat and drop its input
            await self._update(unread, END if unread is None else START, run_id=None)
        except StoreError:
            raise
        except Exception as error:
            log.warning("The unfinished step of thread %r cannot be applied and is dropped: %s", self.thread_id, error)
        else:
            if branch := self._branch():
                await offload(branch.end_turn, abandoned=True)

    async def _note(self, reason: StopReason) -> None:
        """Set `stop_reason` by a pending write. A new checkpoint would drop the tasks that wait to be resumed."""
        saved = await self._peek()
        has_field = isinstance(self.graph.channels.get("stop_reason"), StopField)
        if has_field and saved and has_tasks(saved.checkpoint["channel_values"]):
            pending = saved.pending_writes or ()
            earlier = [(k, v) for task, k, v in pending if task == NULL_TASK_ID and k not in WRITES_IDX_MAP]
            writes = [*earlier, ("stop_reason", reason.value)]
            await call_sync_or_async(self.saver.put_writes, self.saver.aput_writes, saved.config, writes, NULL_TASK_ID)

    async def _update(self, values: Any, node: str, **metadata: Any) -> None:
        unlocked = CompiledStateGraph
        await call_sync_or_async(
            unlocked.bulk_update_state,
            unlocked.abulk_update_state,
            self.graph,
            self._address() | {"metadata": metadata},
            [[StateUpdate(values, node)]],
        )

    def _address(self, checkpoint_id: str | None = None) -> RunnableConfig:
        place = {"thread_id": self.thread_id, "checkpoint_ns": "", CONFIG_KEY_CHECKPOINTER: self.saver}
        if checkpoint_id:
            place["checkpoint_id"] = checkpoint_id
        return {"configurable": place}

    def _archive(self, saved: CheckpointTuple | None) -> Archive:
        values = saved.checkpoint["channel_values"] if saved else {}
        return Archive(values.get("messages", []), values.get(OFFSET, 0), self._branch(self.checkpoint_id))

    def _branch(self, checkpoint_id: str | None = None) -> Branch | None:
        return Branch(self.saver, self.thread_id, checkpoint_id) if isinstance(self.saver, ThreadStore) else None


def takes_messages(graph: CompiledStateGraph[Any, Any, Any, Any]) -> bool:
    return getattr(graph.channels.get("messages"), "operator", None) is add_messages


def _closing(cut_off: CheckpointTuple, messages: Sequence[Any]) -> list[BaseMessage]:
    """A result for each call of the last round that has none."""
    tasks = cut_off.checkpoint["channel_values"].get(TASKS, ())
    waiting = {task.arg.get("id") for task in tasks if isinstance(task.arg, dict)}
    not_run = waiting - attempts.begun(cut_off.pending_writes or ())

    def result(call: dict[str, Any]) -> BaseMessage:
        text = attempts.NOT_RUN if call["id"] in not_run else attempts.UNKNOWN
        return stamped(ToolMessage(text, tool_call_id=call["id"] or "", name=call["name"], status="error"))

    answered = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif getattr(message, "type", None) == "ai":
            return [result(call) for call in calls_of(message) if call["id"] not in answered]
    return []
