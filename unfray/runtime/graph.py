"""The run wrapper. A checkpointer never learns that a run began or ended, so the graph sees to both."""

import logging
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphDrained, GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot, StateUpdate

from unfray.errors import ConfigError
from unfray.kinds import KIND, OFFSET, GraphKind, kind_named
from unfray.memory.transcript import StateTranscript
from unfray.models.redaction import with_redaction
from unfray.runs import RUN, Cancelled, Run, StopReason, config_for, open_pauses, run_of
from unfray.runtime.channels import takes_messages
from unfray.runtime.checkpointers import thread_of
from unfray.runtime.chunks import catch_up, is_pause, pauses_in, payload_of, streams_custom
from unfray.runtime.intake import admit, as_state
from unfray.runtime.nesting import outputs_for_parent
from unfray.runtime.ownership import USER_SCOPE, claim_thread, refuse_other_user
from unfray.runtime.stopping import cancellable, interruptible
from unfray.runtime.thread import Thread
from unfray.runtime.tool_watch import as_sub_agent
from unfray.runtime.turn import Turn
from unfray.runtime.unfolding import Unfolding
from unfray.store.locks import Waiter
from unfray.sync_bridge import (
    call_sync_or_async,
    is_blocking,
    iterate_sync,
    offload,
    run_sync,
    shielded,
    stream_sync_or_async,
)
from unfray.upstream import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_DURABILITY,
    CONFIG_KEY_TASK_ID,
    ensure_config,
    patch_configurable,
)

log = logging.getLogger("unfray")


class ThreadGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """A compiled graph whose runs take turns on their thread, and leave it sound however they end.

    Every way to run a graph passes through `stream` or `astream`, and every update through `bulk_update_state`.
    """

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        return iterate_sync(self._run(input, config, options))

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        return self._run(input, config, options)

    def bulk_update_state(self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]) -> RunnableConfig:
        return run_sync(self._update(config, supersteps))

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        return await self._update(config, supersteps)

    def get_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:
        return run_sync(self._unfolded(super().get_state(config, **options), config))

    async def aget_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:
        return await self._unfolded(await super().aget_state(config, **options), config)

    def get_state_history(self, config: RunnableConfig, **options: Any) -> Iterator[StateSnapshot]:
        for state in super().get_state_history(config, **options):
            yield run_sync(self._unfolded(state, config))

    async def aget_state_history(self, config: RunnableConfig, **options: Any) -> AsyncIterator[StateSnapshot]:
        async for state in super().aget_state_history(config, **options):
            yield await self._unfolded(state, config)

    async def _run(
        self, given: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        merged = ensure_config(self.config, config)
        run, pauses = Run(run_of(merged) if _is_nested(merged) else None, self.channels), []
        run.has_audience = streams_custom(options.get("stream_mode") or self.stream_mode, merged)
        async with as_sub_agent(run), self._locked(merged) as (turn, waiter):
            if turn and USER_SCOPE in (self.config or {}).get("configurable", {}):
                await claim_thread(turn.thread.transcript({}), merged, run)
            given = await self._input_for(given, turn, merged)
            options = self._options_for(options, given, merged)
            config = patch_configurable(
                turn.for_run(config) if turn else config, {RUN: run, KIND: kind_of_graph(self).name}
            )
            if self.checkpointer is False:  # with its parent's "sync", LangGraph would wait for a save that never began
                config = patch_configurable(config, {CONFIG_KEY_DURABILITY: "exit"})
            if config.get("callbacks"):  # our nodes redact their own errors, but the graph may have others
                config = with_redaction(config)
            unfolding = None
            if kind_of_graph(self).shows_folded:
                unfolding = Unfolding(turn.thread, turn.checkpoint_id) if turn else Unfolding()
                options = unfolding.prepare(options, "values" if _is_nested(config) else self.stream_mode)
            stream: Any = (super().stream if is_blocking() else super().astream)(given, config, **options)
            chunks = stream_sync_or_async(interruptible, cancellable, stream, run.cancelled.set)
            try:
                async for chunk in chunks:
                    if unfolding:
                        chunk = await unfolding.mend(chunk)
                    if is_pause(chunk):
                        pauses.append(chunk)
                        continue
                    for pause in pauses:
                        catch_up(pause, chunk, options.get("stream_mode") or self.stream_mode)
                    yield chunk
                    if waiter:
                        waiter.follow_reader()
            except BaseException as error:
                run.cancelled.set()
                if run.outer and isinstance(error, GraphInterrupt):  # a subgraph pauses its parent
                    run.outer.paused = True
                await shielded(_wind_up(chunks, turn, run, _reason_for(error)))
                if isinstance(error, GraphInterrupt) and len(error.args[0]) > 1:
                    places = await self._places_of_pauses(merged, run)
                    error.args = (tuple(sorted(error.args[0], key=lambda pause: places[pause.id])),)
                raise
            if turn:
                await shielded(turn.close(run, None))
                await turn.prepare_next(run)
            elif run.namespace and (own_part := self._thread(merged, run.namespace)):
                await shielded(own_part.end_turn())
            if len(pauses) > 1:
                places = await self._places_of_pauses(merged, run)
                pauses.sort(key=lambda chunk: max((places[pause.id] for pause in pauses_in(chunk)), default=0))
        for chunk in pauses:  # only now, so that whoever reads one can answer it at once
            self._show_as_paused(payload_of(chunk), run, options.get("output_keys") or self.output_channels)
            yield chunk

    async def _places_of_pauses(self, merged: RunnableConfig, run: Run) -> Counter[str]:
        """By their ids. LangGraph shows pauses as their tasks end, but a list of decisions follows the calls' order."""
        if not (thread := self._thread(merged)):
            return Counter()
        address = config_for(thread.id, checkpoint_ns=run.namespace, **{CONFIG_KEY_CHECKPOINTER: thread.saver})
        state = await call_sync_or_async(super().get_state, super().aget_state, address)
        return Counter({pause.id: at for at, pause in enumerate(open_pauses(state.tasks))})

    async def _input_for(self, given: Any, turn: Turn | None, merged: RunnableConfig) -> Any:
        given = as_state(given) if takes_messages(self) else given
        if turn:
            return await turn.open(given, merged["metadata"].get("run_id"))
        if isinstance(given, dict) and takes_messages(self) and not _is_nested(merged):
            intake = await offload(admit, given.get("messages", []), StateTranscript([]))
            return given | {"messages": intake.messages}
        return given

    def _options_for(self, options: dict[str, Any], given: Any, merged: RunnableConfig) -> dict[str, Any]:
        """The caller's options, with our defaults."""
        defaults: dict[str, Any] = {}
        if self._thread(merged):
            defaults["durability"] = merged["configurable"].get(CONFIG_KEY_DURABILITY, "sync")
        if self.context_schema and options.get("context") is None and not _is_nested(merged):
            with suppress(TypeError, ValueError):  # a context whose fields all have defaults need not be passed
                defaults["context"] = self.context_schema()
        chosen = options | {name: value for name, value in defaults.items() if options.get(name) is None}
        if _is_nested(merged) and chosen.get("output_keys") is self.output_channels:
            chosen["output_keys"] = outputs_for_parent(self.output_channels, given)
        return chosen

    async def _update(self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]) -> RunnableConfig:
        async with self._locked(merged := ensure_config(self.config, config)) as (turn, _):
            if turn and not config.get("configurable", {}).get("checkpoint_ns"):
                if USER_SCOPE in (self.config or {}).get("configurable", {}) and "user_id" in merged["configurable"]:
                    await claim_thread(turn.thread.transcript({}), merged, Run(None, self.channels))
                return await turn.update(config, supersteps)
            return await call_sync_or_async(super().bulk_update_state, super().abulk_update_state, config, supersteps)

    @asynccontextmanager
    async def _locked(self, merged: RunnableConfig) -> AsyncIterator[tuple[Turn, Waiter] | tuple[None, None]]:
        """Lock the thread. Yield nothing without a checkpointer, or in a subgraph."""
        given = merged["configurable"]
        if _is_nested(merged) or not (thread := self._thread(merged)):
            yield None, None
            return
        start = given.get("checkpoint_map", {}).get("") if given.get("checkpoint_ns") else given.get("checkpoint_id")
        async with thread.lock() as waiter:
            turn = Turn(self, kind_of_graph(self), thread, start)
            await refuse_other_user(thread.transcript({}), merged)
            await turn.settle_address()
            yield turn, waiter

    def _thread(self, merged: RunnableConfig, namespace: str = "") -> Thread | None:
        if not isinstance(saver := self._resolve_checkpointer(merged), BaseCheckpointSaver):
            return None
        if (thread_id := merged["configurable"].get("thread_id")) in (None, ""):
            raise ConfigError(
                'A graph with a checkpointer needs a thread: pass {"configurable": {"thread_id": "..."}}.'
            )
        return thread_of(saver, str(thread_id), namespace)

    async def _unfolded(self, state: StateSnapshot, config: RunnableConfig) -> StateSnapshot:
        is_folded = kind_of_graph(self).shows_folded and state.values.keys() >= {OFFSET, "messages"}
        if is_folded and (thread := self._thread(ensure_config(self.config, config))):
            unfolding = Unfolding(thread, state.config["configurable"]["checkpoint_id"])
            return state._replace(values=await unfolding.whole(state.values))
        return state

    def _show_as_paused(self, state: Any, run: Run, shown: str | Sequence[str]) -> None:
        if isinstance(state, dict) and state.keys() & self.channels.keys():  # the state, and not the pause alone
            news = run.unwritten | {"stop_reason": StopReason.PAUSED}
            state |= {name: value for name, value in news.items() if name in shown}


def kind_of_graph(graph: CompiledStateGraph[Any, Any, Any, Any]) -> GraphKind:
    """It lies in the graph's config, which a copy of the graph keeps."""
    return kind_named((graph.config or {}).get("configurable", {}).get(KIND, ""))


def _is_nested(config: RunnableConfig) -> bool:
    return CONFIG_KEY_TASK_ID in config["configurable"]


def _reason_for(error: BaseException) -> StopReason:
    failed = isinstance(error, Exception) and not isinstance(error, GraphDrained | Cancelled)
    return StopReason.ERROR if failed else StopReason.CANCELLED


async def _wind_up(chunks: AsyncGenerator[Any, None], turn: Turn | None, run: Run, reason: StopReason) -> None:
    try:
        await chunks.aclose()
        if turn:
            await turn.close(run, reason)
    except Exception as error:  # the first failure is the one to raise, and the next run mends the thread
        log.debug("The turn could not be closed: %r", error)
