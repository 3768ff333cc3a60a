"""Runs that outlive their client. Each is a task of the process that was asked, and writes its events to the store."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fastapi import HTTPException
from langgraph.errors import GraphDrained

from unfray.errors import StoreError
from unfray.runs import StopReason
from unfray.runtime.events import Event, Finished, StepFinished
from unfray.runtime.outcome import Outcome
from unfray.runtime.runner import Runner
from unfray.server.chunks import chunk_of, output_of
from unfray.server.codes import CodedError, code_of
from unfray.server.limits import GRACE_SECONDS, Limits
from unfray.server.monitoring import Metrics
from unfray.server.route_class import caller, http_error
from unfray.server.run_watcher import RunWatcher
from unfray.server.served import ServedGraph, UsageMeter
from unfray.server.wire import json_text
from unfray.store import ThreadStore
from unfray.store.run_log import Ending, Failure, RunEvent, RunInfo, RunLog, Status
from unfray.sync_bridge import offload, shielded

_WRITE_SECONDS = 0.1  # between two writes of a run's events
_MOST_UNWRITTEN = 500  # events; then the run waits for the database
_STOP_SECONDS = 15  # that a cancel waits for its run's end
_SWEEP_SECONDS = 10

log = logging.getLogger("unfray")


@dataclass(frozen=True)
class RunRequest:
    served: ServedGraph
    thread_id: str  # as the caller knows it
    given: Any
    asked: Mapping[str, Any] = field(default_factory=dict)  # the context fields
    configurable: Mapping[str, Any] = field(default_factory=dict)
    prepare: Callable[[], Awaitable[None]] | None = None  # it changes the thread, once the run is admitted


class BackgroundRuns:
    """Threads are given by their ids in the store, except to `start`."""

    def __init__(self, store: ThreadStore, limits: Limits, metrics: Metrics) -> None:
        died = CodedError(
            503, "server_stopped", "The server that had this run has stopped. Send an empty input to go on."
        )
        self.log = RunLog(store, if_dead=_failure("unfinished", died))
        self.watcher = RunWatcher(self.log)
        self._limits, self._metrics = limits, metrics
        self._tasks: set[asyncio.Task[None]] = set()
        self._swept = 0.0

    async def latest(self, thread_id: str) -> RunInfo | None:
        return (await offload(self.log.latest, [thread_id])).get(thread_id)

    async def require_idle(self, thread_id: str) -> None:
        if _is_running(await self.latest(thread_id)):
            raise _busy()

    async def start(self, request: RunRequest) -> RunInfo:
        """It returns once the input is saved. Whatever fails before that is raised, and leaves no run."""
        return await shielded(self._start_alone(caller().stored(request.thread_id), partial(self._run, request)))

    async def cancel(self, thread_id: str) -> RunInfo | None:
        """Stop the thread's run, and wait for its end. Gives the latest run."""
        if (run := await self.latest(thread_id)) and _is_running(run):
            await offload(self.log.ask_to_stop, thread_id, run.id)
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    await self.watcher.until(thread_id, lambda now: not _is_running(now, run.id))
            return await self.latest(thread_id)
        return run

    async def follow(self, thread_id: str, after: int | None) -> AsyncIterator[list[tuple[int, RunEvent]]]:
        """The events after this one, or those of the latest run, for as long as a run is in progress. In batches."""
        if not (run := await self.latest(thread_id)):
            return
        seen = run.first_event - 1 if after is None else after
        if seen > run.last_event:  # the number is from a thread of this name that was deleted
            yield [(seen := run.first_event - 1, _gap(run))]
        while not self._limits._is_draining:
            if run and run.new_events and run.new_events[0][0] == seen + 1:  # this process has just written them
                events = run.new_events
            else:
                run, events = await offload(self.log.events, thread_id, seen)
            if run is None:
                return
            batch = []
            for number, event in events:
                if number > seen + 1:
                    batch.append((number - 1, _gap(run)))
                batch.append((seen := number, event))
            if not events and seen < run.last_event:
                batch.append((seen := run.last_event, _gap(run)))
            if batch:
                yield batch
            if seen >= run.last_event and not _is_running(run):
                return
            if seen >= run.last_event:
                run = await self._next_event(thread_id, seen)

    async def close(self) -> None:
        """Give the runs some time to finish, and then have them stop at the end of their step."""
        if self._tasks and (await asyncio.wait(self._tasks, timeout=GRACE_SECONDS))[1]:
            self._limits.drain()
            await asyncio.wait(self._tasks)

    async def _start_alone(
        self, thread_id: str, run: Callable[[asyncio.Future[RunInfo]], Coroutine[Any, Any, None]]
    ) -> RunInfo:
        if not (claim := await offload(self.log.claim_start, thread_id)):
            raise _busy()
        try:
            await self.require_idle(thread_id)
            begun: asyncio.Future[RunInfo] = asyncio.get_running_loop().create_future()
            task = asyncio.create_task(run(begun))
            self._tasks.add(task)
            task.add_done_callback(self._forget)
            either: list[asyncio.Future[Any]] = [begun, task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not begun.done():
                task.result()
            return begun.result()
        finally:
            await offload(self.log.release, claim)

    async def _next_event(self, thread_id: str, seen: int) -> RunInfo | None:
        waiting = asyncio.ensure_future(self.watcher.until(thread_id, lambda now: not now or now.last_event > seen))
        try:
            while not (waiting.done() or self._limits._is_draining):
                await asyncio.wait([waiting], timeout=1)
            return waiting.result() if waiting.done() else None
        finally:
            waiting.cancel()

    async def _run(self, request: RunRequest, begun: asyncio.Future[RunInfo]) -> None:
        served, thread_id = request.served, request.thread_id
        async with (
            served.admitted(thread_id, request.asked, **request.configurable) as (runner, meter),
            aclosing(runner.events(request.given)) as events,
        ):
            if request.prepare:
                await request.prepare()
            await anext(events)
            if not (run := await offload(self.log.begin, runner.thread.id, served.name)):
                raise _busy()
            writer = _EventWriter(self, runner, run)
            try:
                await writer.add(_event("start", {"thread_id": thread_id, "run_id": run.id, "graph": served.name}))
                begun.set_result(run)
                ending = await _relay(events, writer, meter, thread_id)
                await meter.save()
                self._metrics.endings.labels(served.name, ending.status).inc()
                await writer.finish(ending)
            finally:
                writer.stop()
                await shielded(offload(self.log.release, run.id))
        if time.monotonic() > self._swept + _SWEEP_SECONDS:
            self._swept = time.monotonic()
            await offload(self.log.drop_old_events)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), StoreError):
            log.warning("A background run cannot use the database: %s", error)


class _EventWriter:
    """Writes a run's events in batches, and cancels the run when that is asked for."""

    def __init__(self, runs: BackgroundRuns, runner: Runner, run: RunInfo) -> None:
        self._runs, self._runner, self._run = runs, runner, run
        self._unwritten: list[RunEvent] = []
        self._writing = asyncio.Lock()
        self._has_news = asyncio.Event()
        self._tasks = [asyncio.create_task(self._keep_writing()), asyncio.create_task(self._await_cancel())]

    async def add(self, event: RunEvent) -> None:
        self._unwritten.append(event)
        self._has_news.set()
        if len(self._unwritten) >= _MOST_UNWRITTEN:
            await self._write()

    async def finish(self, ending: Ending) -> None:
        await self._write(ending)

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _keep_writing(self) -> None:
        while await self._has_news.wait():
            self._has_news.clear()
            with suppress(StoreError):  # the events stay, and go with the next
                await self._write()
            await asyncio.sleep(_WRITE_SECONDS)

    async def _write(self, ending: Ending | None = None) -> None:
        thread_id = self._runner.thread.id
        async with self._writing:
            if (events := list(self._unwritten)) or ending:
                run = await offload(self._runs.log.append, thread_id, self._run.id, events, ending)
                del self._unwritten[: len(events)]
                if run:
                    self._runs.watcher.publish(thread_id, run)

    async def _await_cancel(self) -> None:
        def is_unwanted(now: RunInfo | None) -> bool:
            return not now or now.is_cancelled or not _is_running(now, self._run.id)

        await self._runs.watcher.until(self._runner.thread.id, is_unwanted)
        self._runner.cancel()


async def _relay(
    events: AsyncGenerator[Event, None], writer: _EventWriter, meter: UsageMeter, thread_id: str
) -> Ending:
    """Run to the end, however that comes."""
    try:
        async with aclosing(events):
            async for event in events:
                if isinstance(event, StepFinished):
                    await meter.save()
                elif not isinstance(event, Finished) and (chunk := chunk_of(event, thread_id)):
                    await writer.add(_event("data", chunk))
    except Exception as error:
        return _failure("unfinished" if isinstance(error, GraphDrained) else "failed", http_error(error))
    assert isinstance(event, Finished)
    return _success(event.outcome, thread_id)


def _success(outcome: Outcome, thread_id: str) -> Ending:
    """Of the messages, only the last. A thread may have more than its events can hold."""
    is_cancelled = outcome.state.get("stop_reason") == StopReason.CANCELLED
    status: Status = "paused" if outcome.pauses else "cancelled" if is_cancelled else "done"
    output = output_of(outcome, thread_id)
    if isinstance(output.get("messages"), list):
        output["messages"] = output["messages"][-1:]
    return Ending(status, _event("end", output | {"status": status}))


def _failure(status: Status, error: HTTPException) -> Ending:
    failure = Failure(code_of(error), str(error.detail))
    data = {"status": status, "status_code": error.status_code, **failure._asdict()}
    return Ending(status, _event("error", data), failure)


def _busy() -> HTTPException:
    return CodedError(409, "busy", "A run is in progress on this thread. Wait for its end, or cancel it.")


def _gap(run: RunInfo) -> RunEvent:
    return _event("gap", {"status": run.status, "message": "Some events are no longer kept. Read the thread."})


def _event(name: str, data: Any) -> RunEvent:
    return RunEvent(name, json_text(data))


def _is_running(run: RunInfo | None, run_id: str | None = None) -> bool:
    return run is not None and run.status == "running" and run_id in (None, run.id)
