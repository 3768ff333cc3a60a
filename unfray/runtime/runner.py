"""The one driver of a graph on a thread. The agent classes, the command and the server all run graphs through it."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphDrained
from langgraph.runtime import RunControl
from langgraph.types import Command, Interrupt, StreamMode

from unfray.errors import InputError
from unfray.runs import StopReason, open_pauses
from unfray.runtime.asking import is_decision_list
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.events import Event, Finished, MessageDelta, Started, StateChanged, StepFinished, announced_event
from unfray.runtime.graph import ThreadGraph
from unfray.runtime.outcome import Outcome
from unfray.runtime.thread import is_unfinished
from unfray.sync_bridge import call_sync_or_async, is_blocking, stream_sync_or_async
from unfray.upstream import INTERRUPT, patch_configurable


@dataclass(frozen=True)
class Resume:
    """In place of a run's input: go on with the thread's unfinished run."""

    answer: Any = None  # to its only pause, or several in a dict by the pauses' ids
    otherwise: Any = None  # the input if no run is unfinished. That is how a graph goes on after a cap


class Runner:
    """Drives one run at a time. A run is given the graph's input, a `Resume`, or a `Command` of LangGraph's.

    The graph needs a checkpointer. Sync callers use `run_sync` and `iterate_sync`. A run that fails raises its error.
    States hold the graph's output, and with `all_fields` its inner fields too.
    """

    def __init__(
        self,
        graph: ThreadGraph,
        thread_id: str,
        config: RunnableConfig | None = None,
        *,
        context: Any = None,
        all_fields: bool = False,
    ) -> None:
        self.graph = graph
        self.thread = thread_of(cast(BaseCheckpointSaver[Any], graph.checkpointer), thread_id)
        self._config = patch_configurable(config, {"thread_id": thread_id})
        self._context = context
        self._fields = graph.stream_channels_asis if all_fields else graph.output_channels
        self._control = RunControl()
        self._is_cancelled = False
        self._end_wait: Callable[[], object] | None = None  # set while an async run waits for its next chunk

    async def run(self, given: Any) -> Outcome:
        """Run until the graph ends or pauses. Nothing is streamed."""
        async for event in self._events(given, ["values"]):
            last = event
        return cast(Finished, last).outcome

    def events(self, given: Any, *, messages: bool = True) -> AsyncGenerator[Event, None]:
        """`run`, as it happens. Without `messages` there is no `MessageDelta`, and models need not stream."""
        modes: list[StreamMode] = ["values", "updates", "custom"]
        return self._events(given, [*modes, "messages"] if messages else modes)

    async def status(self) -> Outcome:
        """How the thread's last run left it, and so what it waits for."""
        saved = await call_sync_or_async(self.graph.get_state, self.graph.aget_state, self._config)
        state = {name: value for name, value in saved.values.items() if name in self._fields}
        return Outcome(state, open_pauses(saved.tasks), bool(saved.tasks))

    def drain(self) -> None:
        """Have this and any later run raise `GraphDrained` once its step is saved."""
        self._control.request_drain()

    def cancel(self) -> None:
        """Have this and any later run finish as `cancelled`. It may be called from any thread.

        An async run stops at once. A sync run stops at its next event, and at the latest when its step ends.
        """
        self._is_cancelled = True
        self.drain()
        if end_wait := self._end_wait:
            end_wait()

    async def _events(self, given: Any, modes: list[StreamMode]) -> AsyncGenerator[Event, None]:
        state: dict[str, Any] = {}
        pauses: list[Interrupt] = []
        has_started = False
        async with aclosing(await self._stream(given, modes)) as chunks:
            while chunk := await self._next(chunks):
                if not has_started:
                    has_started = True
                    yield Started()
                match chunk:
                    case "values", values:
                        before, state = state, dict(values)
                        pauses += state.pop(INTERRUPT, ())
                        yield StateChanged(state, before)
                    case "updates", updates:
                        for node in updates.keys() & self.graph.nodes.keys():
                            yield StepFinished(node)
                    case "messages", (message, metadata):
                        yield MessageDelta(message, metadata["langgraph_node"])
                    case "custom", data:
                        yield announced_event(data)
        outcome = Outcome(state, pauses, is_unfinished=bool(pauses))
        if self._is_cancelled:  # the run saved more as it stopped, and may have come to its end first
            outcome = await self.status() if has_started else outcome
            reason = outcome.stop_reason or StopReason.CANCELLED
            outcome = replace(outcome, state=outcome.state | {"stop_reason": reason})
        yield Finished(outcome)

    async def _stream(self, given: Any, modes: list[StreamMode]) -> AsyncGenerator[Any, None]:
        return stream_sync_or_async(
            self.graph.stream,
            self.graph.astream,
            await self._input_for(given) if isinstance(given, Resume) else given,
            self._config,
            context=self._context,
            stream_mode=modes,
            output_keys=self._fields,
            control=self._control,
        )

    async def _input_for(self, resume: Resume) -> Any:
        if resume.otherwise is not None and not is_unfinished(await self.thread.checkpoint()):
            return resume.otherwise
        if (answer := resume.answer) is None:
            return None
        waiting = [pause.id for pause in (await self.status()).pauses]
        if isinstance(answer, dict) and answer and (answer.keys() <= set(waiting) or is_decision_list(answer)):
            return Command(resume=answer)
        if len(waiting) != 1:
            raise InputError(f"resume must answer the thread's pauses by their ids. It has {len(waiting)}.")
        return Command(resume={waiting[0]: answer})

    async def _next(self, chunks: AsyncGenerator[Any, None]) -> Any:
        """None at the end of the run, and once it is cancelled."""
        try:
            if is_blocking():
                return None if self._is_cancelled else await anext(chunks, None)
            async with asyncio.timeout(None) as wait:  # it cancels this wait, and the reader's task goes on
                loop = asyncio.get_running_loop()
                self._end_wait = lambda: loop.call_soon_threadsafe(_expire, wait)
                return None if self._is_cancelled else await anext(chunks, None)
        except (GraphDrained, TimeoutError):
            if not self._is_cancelled:
                raise
            return None
        finally:
            self._end_wait = None


def _expire(wait: asyncio.Timeout) -> None:
    with suppress(RuntimeError):  # the chunk came first
        wait.reschedule(0)
