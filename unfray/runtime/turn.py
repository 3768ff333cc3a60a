"""The edges of a turn on a checkpointed thread: mending what came before it, and closing it."""

import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, cast

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple
from langgraph.graph import END, START
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, StateUpdate

from unfray.errors import InputError, StoreError
from unfray.kinds import AGENT, UNDECLARED, GraphKind, kind_of
from unfray.memory.state import Fold
from unfray.memory.transcript import Transcript
from unfray.messages.convert import to_messages
from unfray.models.redaction import redact
from unfray.runs import Cancelled, Run, StopReason, config_for, open_pauses
from unfray.runtime import attempts
from unfray.runtime.asking import dealt_out, is_decision_list
from unfray.runtime.channels import StopField, takes_messages
from unfray.runtime.intake import Intake, admit, with_marks
from unfray.runtime.resent import may_repeat, read_history
from unfray.runtime.thread import Thread, is_unfinished
from unfray.store.records import tools_writes
from unfray.sync_bridge import call_sync_or_async, offload, shielded
from unfray.upstream import CONFIG_KEY_CHECKPOINTER, NULL_TASK_ID, patch_configurable

log = logging.getLogger("unfray")


@dataclass
class Turn:
    """The caller holds the thread's lock."""

    graph: CompiledStateGraph[Any, Any, Any, Any]
    kind: GraphKind
    thread: Thread
    checkpoint_id: str | None  # where the turn starts, if not at the thread's latest
    _read: CheckpointTuple | None = field(default=None, init=False)  # what was just read, for its next reader

    async def load(self) -> CheckpointTuple | None:
        saved = self._take_read() or await self.thread.checkpoint(self.checkpoint_id)
        if self.checkpoint_id and not saved:
            raise StoreError(
                f"Thread {self.thread.id!r} has no checkpoint {self.checkpoint_id}. "
                "A ThreadStore keeps one for the end of each turn."
            )
        kind = kind_of(saved.metadata, saved.checkpoint["channel_versions"]) if saved else UNDECLARED
        if kind not in (UNDECLARED, self.kind):  # this graph would drop the state that it does not know
            raise InputError(f"Thread {self.thread.id!r} belongs to the {kind.name} graph. Choose another thread.")
        return saved

    async def settle_address(self) -> None:
        """Naming the latest checkpoint is no time travel, which would run its finished tools again."""
        if self.checkpoint_id:
            latest = await self.thread.checkpoint()
            if latest and latest.checkpoint["id"] == self.checkpoint_id:
                self.checkpoint_id, self._read = None, latest

    def starting_at(self, config: RunnableConfig | None) -> RunnableConfig:
        """The caller's config, with the checkpoint at which the turn really starts."""
        config = config or {}
        if (given := config.get("configurable", {})).get("checkpoint_ns"):
            return config
        rest = {name: value for name, value in given.items() if name != "checkpoint_id"}
        return {**config, "configurable": rest | ({"checkpoint_id": self.checkpoint_id} if self.checkpoint_id else {})}

    def for_run(self, config: RunnableConfig | None) -> RunnableConfig:
        """The config for LangGraph, after `open`. It spares a second reading of the checkpoint where that is dear."""
        config, read = self.starting_at(config), self._take_read()
        if read and not self.checkpoint_id and (saver := self.thread.preloaded(read)):
            return patch_configurable(config, {CONFIG_KEY_CHECKPOINTER: saver})
        return config

    async def open(self, given: Any, run_id: Any) -> Any:
        """The input for LangGraph: a state, a `Command`, or None to go on."""
        saved = await self.load()
        if isinstance(given, dict) and run_id and saved and saved.metadata.get("run_id") == run_id:
            return None  # a server sends a run again, input and all, if its worker died
        if isinstance(given, dict):
            return await self._with_new_input(given, saved)
        decides = getattr(given, "resume", None) is not None
        if (given is None and not saved) or (decides and not is_unfinished(saved)):
            raise InputError(f"Thread {self.thread.id!r} has nothing to resume. Send it a message.")
        if decides and is_decision_list(given.resume):
            state = await call_sync_or_async(
                self.graph.get_state, self.graph.aget_state, self.starting_at(self._address())
            )
            return replace(given, resume=dealt_out(given.resume, open_pauses(state.tasks)))
        return given

    async def update(self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]) -> RunnableConfig:
        """`bulk_update_state`, which keeps the results of an unfinished turn's tools, and reaches folded messages."""
        saved = await self.load()
        steps = [[await self._admitted_update(StateUpdate(*update)) for update in step] for step in supersteps]
        replaces_latest = saved and not self.checkpoint_id and steps and steps[0]
        pending = (saved.pending_writes or []) if saved and replaces_latest else []
        if (finished := tools_writes(pending)) and steps[0][0].values is not None:
            steps.insert(0, [StateUpdate(cast(Any, Command(update=finished)), steps[0][0].as_node)])
        updated = await self._update_unlocked(self.starting_at(config), steps)
        if notes := [(attempts.BEGUN, call_id) for call_id in attempts.begun(pending)]:
            await self._put_writes(updated, notes, str(uuid.uuid4()))
        return updated

    async def close(self, run: Run, failure: StopReason | None) -> None:
        """Save what a failed step left, say why the run stopped, and drop the steps of a turn that is over."""
        if failure and run.salvage:
            await self._save(run.salvage.node, run.salvage.values | {"stop_reason": failure.value})
        elif failure is StopReason.CANCELLED:
            await self._save_finished_step(run)
        if (failure or run.paused) and not run.salvage:
            await self._note(failure or StopReason.PAUSED)
        if not run.paused:
            await self.thread.end_turn()

    async def prepare_next(self, run: Run) -> None:
        """The turn is on disk by now, so a stop or a failure loses only this work.

        Its result is a pending write, which the next run applies. A rewind or an edit drops it.
        """
        if not run.afterwards or run.paused or run.outer or not await run.afterwards.is_due():
            return
        try:
            if not (saved := await self.thread.checkpoint()) or is_unfinished(saved) or saved.pending_writes:
                return
            state = saved.checkpoint["channel_values"]
            if update := await run.afterwards.run(state, self.thread.transcript(state)):
                await shielded(self._put_writes(saved.config, list(update.items()), NULL_TASK_ID))
        except Cancelled:
            pass
        except Exception as error:  # the answer stands, and the next turn makes the summary itself
            redact(error)
            log.warning("No summary was made after the answer. %s", error)

    async def _with_new_input(self, given: dict[str, Any], saved: CheckpointTuple | None) -> dict[str, Any]:
        """An unfinished turn keeps its finished results, and its other calls are closed."""
        cut_off = saved if is_unfinished(saved) else None
        if cut_off and not self.checkpoint_id:
            await self._mend(cut_off)
            saved = await self.load()
        if saved and "messages" in given and takes_messages(self.graph):
            new, saved = await self._aligned(given["messages"], saved)
            given = given | {"messages": new}
        state = await self._admitted(given, saved)
        self._read = saved
        if not (cut_off and saved):
            return state
        messages = state.get("messages", [])
        results = takewhile(lambda message: isinstance(message, ToolMessage), messages)
        closing = attempts.closing_results(cut_off, [*self._transcript(saved).messages, *results])
        return state | {"messages": closing + messages} if closing else state

    async def _aligned(self, given: Any, saved: CheckpointTuple) -> tuple[list[BaseMessage], CheckpointTuple]:
        """What is new in a history, and the checkpoint that it follows: a new branch's, if the history differs."""
        transcript = self._transcript(saved)
        is_long = isinstance(given, list | tuple) and len(given) > 1
        messages = await offload(to_messages, given) if is_long else to_messages(given)
        if not may_repeat(messages, transcript):
            return messages, saved
        fold: Fold = saved.checkpoint["channel_values"].get("fold", {}) if self.kind is AGENT else {}
        pinned = fold.get("pinned", [])
        new, rewrite = await offload(read_history, messages, transcript, pinned, may_branch=self.kind.may_branch)
        if not rewrite:
            return new, saved
        branched = await self.thread.rewrite(saved, rewrite)
        if self.checkpoint_id:
            self.checkpoint_id = branched
        return new, await self.load() or saved

    async def _admitted(self, given: dict[str, Any], saved: CheckpointTuple | None) -> dict[str, Any]:
        if "messages" not in given or not takes_messages(self.graph):
            return given
        intake = await offload(admit, given["messages"], self._transcript(saved))
        if marks := self.kind.input_marks:
            intake = Intake(with_marks(intake.messages, marks), with_marks(intake.folded, marks))
        if intake.folded:
            branched = await self.thread.change_folded(intake.folded, self.checkpoint_id)
            if self.checkpoint_id:
                self.checkpoint_id = branched
        return given | {"messages": intake.messages}

    async def _admitted_update(self, update: StateUpdate) -> StateUpdate:
        if not isinstance(update.values, dict):
            return update
        return update._replace(values=await self._admitted(update.values, await self.load()))

    async def _mend(self, saved: CheckpointTuple) -> None:
        unread = saved.checkpoint["channel_values"].get(START)
        try:  # not under this run's id, or LangGraph would take the run for a repeat and drop its input
            await self._save(END if unread is None else START, unread, run_id=None)
        except StoreError:
            raise
        except Exception as error:
            log.warning("The unfinished step of thread %r cannot be applied and is dropped: %s", self.thread.id, error)
        else:
            await self.thread.end_turn(abandoned=True)

    async def _save_finished_step(self, run: Run) -> None:
        """LangGraph drops a step that finished just before the cancel came. It may be a whole answer."""
        task_id, update = run.last_result
        state = await call_sync_or_async(self.graph.get_state, self.graph.aget_state, self._address())
        if state.next and isinstance(update, dict) and [task.id for task in state.tasks] == [task_id]:
            await self._save(state.next[0], update)
        elif state.tasks and not state.next:
            await self._save(END, None)

    async def _note(self, reason: StopReason) -> None:
        """Set `stop_reason` by a pending write. A new checkpoint would drop the tasks that wait to be resumed."""
        saved = await self.thread.checkpoint()
        if saved and is_unfinished(saved) and isinstance(self.graph.channels.get("stop_reason"), StopField):
            pending = saved.pending_writes or ()
            earlier = [(k, v) for task, k, v in pending if task == NULL_TASK_ID and k not in WRITES_IDX_MAP]
            await self._put_writes(saved.config, [*earlier, ("stop_reason", reason.value)], NULL_TASK_ID)

    async def _save(self, node: str, values: Any, **metadata: Any) -> None:
        await self._update_unlocked(self._address() | {"metadata": metadata}, [[StateUpdate(values, node)]])

    async def _update_unlocked(self, config: RunnableConfig, steps: list[list[StateUpdate]]) -> RunnableConfig:
        plain = CompiledStateGraph
        return await call_sync_or_async(plain.bulk_update_state, plain.abulk_update_state, self.graph, config, steps)

    async def _put_writes(self, config: RunnableConfig, writes: list[tuple[str, Any]], task_id: str) -> None:
        saver = self.thread.saver
        await call_sync_or_async(saver.put_writes, saver.aput_writes, config, writes, task_id)

    def _take_read(self) -> CheckpointTuple | None:
        read, self._read = self._read, None
        return read

    def _address(self) -> RunnableConfig:
        return config_for(self.thread.id, checkpoint_ns="", **{CONFIG_KEY_CHECKPOINTER: self.thread.saver})

    def _transcript(self, saved: CheckpointTuple | None) -> Transcript:
        return self.thread.transcript(saved.checkpoint["channel_values"] if saved else {}, self.checkpoint_id)
