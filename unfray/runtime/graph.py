"""The run wrapper. A checkpointer never learns that a run began or ended, so the graph sees to both."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphDrained
from langgraph.graph.state import CompiledStateGraph, StateGraph
from langgraph.types import Checkpointer, Command, StateUpdate

from unfray.errors import ConfigError, InputError
from unfray.memory.archive import Archive
from unfray.models.redaction import with_redaction
from unfray.runs import RUN, Run, StopReason, run_of
from unfray.runtime.intake import admit, as_state
from unfray.runtime.step import LAST_STEP, LastStep
from unfray.runtime.stopping import cancellable, interruptible, save_last_step
from unfray.runtime.turn import Turn, takes_messages
from unfray.store import ThreadStore, locks
from unfray.store.records import has_tasks, tools_writes
from unfray.sync_bridge import (
    call_sync_or_async,
    is_blocking,
    iterate_sync,
    offload,
    run_sync,
    shielded,
    stream_sync_or_async,
)
from unfray.upstream import CONFIG_KEY_TASK_ID, INTERRUPT, build_serde_allowlist, ensure_config, patch_configurable

log = logging.getLogger("unfray")


def compile_graph(
    builder: StateGraph[Any, Any, Any, Any] | CompiledStateGraph[Any, Any, Any, Any],
    checkpointer: Checkpointer = None,
    *,
    types: Iterable[type] = (),
    **options: Any,
) -> "ThreadGraph":
    """`builder.compile`, with the wrapper; or a compiled graph, wrapped. A ThreadStore may load `types` too."""
    graph = builder.compile(checkpointer, **options) if isinstance(builder, StateGraph) else builder
    graph.__class__ = ThreadGraph
    if isinstance(graph.stream_channels, list) and "review_answer" in graph.nodes:
        graph.stream_channels = [name for name in graph.stream_channels if name != "draft"]  # it awaits review
    if isinstance(graph.checkpointer, ThreadStore):
        graph.checkpointer.with_allowlist(build_serde_allowlist(schemas=[graph.builder.state_schema, *types]))
    return cast(ThreadGraph, graph)


class ThreadGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """A compiled graph whose runs take turns on their thread, and leave it sound however they end.

    Every way to run a graph passes through `stream` or `astream`, and every update through `bulk_update_state`.
    """

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        return iterate_sync(self._run(input, config, options))

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        return self._run(input, config, options)

    def bulk_update_state(self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]) -> RunnableConfig:
        return run_sync(self.abulk_update_state(config, supersteps))

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        async with self._turn(config) as (turn, _):
            if not turn or config.get("configurable", {}).get("checkpoint_ns"):
                return await call_sync_or_async(
                    super().bulk_update_state, super().abulk_update_state, config, supersteps
                )
            saved = await turn.load()
            steps = [[await _admitted(turn, StateUpdate(*update)) for update in step] for step in supersteps]
            cut_off = saved if saved and not turn.checkpoint_id and steps and steps[0] else None
            if cut_off and (finished := tools_writes(cut_off.pending_writes or ())) and steps[0][0].values is not None:
                steps.insert(0, [StateUpdate(cast(Any, Command(update=finished)), steps[0][0].as_node)])
            updated = await call_sync_or_async(
                super().bulk_update_state, super().abulk_update_state, _from(turn, config), steps
            )
            if cut_off:
                await turn.carry_over(cut_off, updated)
            return updated

    async def _run(
        self, given: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        merged = ensure_config(self.config, config)
        nested = CONFIG_KEY_TASK_ID in merged["configurable"]
        run, pauses = Run(run_of(merged).cancelled) if nested else Run(), []
        last = LastStep()

        def on_stop() -> None:
            if not nested:  # an outer run shares the flag, and may go on
                run.cancelled.set()

        given = as_state(given) if takes_messages(self) else given
        if options.get("context") is None and self.context_schema and not nested:
            with suppress(TypeError, ValueError):  # a context whose fields all have defaults need not be passed
                options["context"] = self.context_schema()
        async with self._turn(config) as (turn, place):
            if turn:
                if isinstance(given, dict) and await turn.has_begun(merged["metadata"].get("run_id")):
                    given = None
                given = await turn.open(given) if isinstance(given, dict) else await _resumed(turn, given)
                config, options["durability"] = _from(turn, config), options.get("durability") or "sync"
            elif isinstance(given, dict) and takes_messages(self) and not nested:
                messages, _ = await offload(admit, given.get("messages", []), Archive([]))
                given = given | {"messages": messages}
            config = patch_configurable(config, {RUN: run, LAST_STEP: last})
            if config.get("callbacks"):  # our nodes redact their own errors, but the graph may have others
                config = with_redaction(config)
            stream: Any = (super().stream if is_blocking() else super().astream)(given, config, **options)
            chunks = stream_sync_or_async(interruptible, cancellable, stream, on_stop)
            try:
                async for chunk in chunks:
                    if _pause_in(chunk) is None:
                        yield chunk
                        if place:
                            place.follow_reader()
                    else:
                        pauses.append(chunk)
            except BaseException as error:
                on_stop()
                await shielded(_wind_up(chunks, turn, run, last, _reason_for(error)))
                raise
            if turn:
                await shielded(turn.close(run, None))
        for chunk in pauses:  # only now, so that whoever reads one can answer it at once
            state = _pause_in(chunk) or {}
            if state.keys() & self.channels.keys():  # the state, and not the pause alone
                shown = options.get("output_keys") or self.output_channels
                news = run.unwritten | {"stop_reason": StopReason.PAUSED}
                state |= {name: value for name, value in news.items() if name in shown}
            yield chunk

    @asynccontextmanager
    async def _turn(
        self, config: RunnableConfig | None
    ) -> AsyncIterator[tuple[Turn, locks.Waiter] | tuple[None, None]]:
        """Lock the thread. Yield nothing without a checkpointer, or in a subgraph."""
        merged = ensure_config(self.config, config)
        saver, given = self._resolve_checkpointer(merged), merged["configurable"]
        if not isinstance(saver, BaseCheckpointSaver) or CONFIG_KEY_TASK_ID in given:
            yield None, None
            return
        if (thread_id := given.get("thread_id")) in (None, ""):
            raise ConfigError(
                'A graph with a checkpointer needs a thread: pass {"configurable": {"thread_id": "..."}}.'
            )
        name = str(thread_id)
        lock = saver._hold(name) if isinstance(saver, ThreadStore) else locks.hold(id(saver), name, None)
        async with lock as place:
            start = (
                given.get("checkpoint_map", {}).get("") if given.get("checkpoint_ns") else given.get("checkpoint_id")
            )
            await (turn := Turn(self, saver, name, start)).settle_address()
            yield turn, place


async def _resumed(turn: Turn, given: Any) -> Any:
    saved, decides = await turn.load(), getattr(given, "resume", None) is not None
    if (given is None and not saved) or (decides and not (saved and has_tasks(saved.checkpoint["channel_values"]))):
        raise InputError(f"Thread {turn.thread_id!r} has nothing to resume. Send it a message.")
    return given


async def _admitted(turn: Turn, update: StateUpdate) -> StateUpdate:
    saved = await turn.load()
    return (
        update._replace(values=await turn.admitted(update.values, saved)) if isinstance(update.values, dict) else update
    )


def _from(turn: Turn, config: RunnableConfig | None) -> RunnableConfig:
    config = config or {}
    if (given := config.get("configurable", {})).get("checkpoint_ns"):
        return config
    rest = {name: value for name, value in given.items() if name != "checkpoint_id"}
    return {**config, "configurable": rest | ({"checkpoint_id": turn.checkpoint_id} if turn.checkpoint_id else {})}


def _reason_for(error: BaseException) -> StopReason:
    failed = isinstance(error, Exception) and not isinstance(error, GraphDrained)
    return StopReason.ERROR if failed else StopReason.CANCELLED


async def _wind_up(
    chunks: AsyncGenerator[Any, None], turn: Turn | None, run: Run, last: LastStep, reason: StopReason
) -> None:
    try:
        await chunks.aclose()
        if turn:
            if reason is StopReason.CANCELLED and not run.salvage:
                await save_last_step(turn, last)
            await turn.close(run, reason)
    except Exception as error:  # the first failure is the one to raise, and the next run mends the thread
        log.debug("The turn could not be closed: %r", error)


def _pause_in(chunk: Any) -> dict[str, Any] | None:
    """The payload of a chunk that announces an interrupt, in any of the stream's forms."""
    payload = chunk[-1] if isinstance(chunk, tuple) else chunk
    if isinstance(payload, dict) and payload.keys() >= {"type", "ns", "data"}:
        if payload.get("interrupts"):
            return payload["data"] if isinstance(payload["data"], dict) else {}
        payload = payload["data"]
    return payload if isinstance(payload, dict) and INTERRUPT in payload else None
