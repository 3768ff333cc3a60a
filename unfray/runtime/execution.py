"""Running one tool within a time limit. A tool that hangs holds up neither the run nor the process's exit."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Any

from unfray.runs import Run
from unfray.sync_bridge import call_sync_or_async, is_blocking


class TimedOut(Exception):
    pass


async def execute(
    blocking: Callable[[], Any] | None,
    waiting: Callable[[], Awaitable[Any]] | None,
    seconds_left: Callable[[], float] | None,
    run: Run,
) -> Any:
    """The result of whichever form of the tool suits the caller, or else of the one that it has."""
    time_left = seconds_left or (lambda: math.inf)

    async def limited() -> Any:
        assert waiting
        return await _await(asyncio.ensure_future(waiting()), time_left)

    if waiting and not is_blocking():
        return await limited()
    work = blocking or (lambda: asyncio.run(limited()))
    return await call_sync_or_async(
        lambda: _join(_detached(work), time_left, run), lambda: _await(asyncio.wrap_future(_detached(work)), time_left)
    )


def _detached(work: Callable[[], Any]) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def target() -> None:
        try:
            future.set_result(work())
        except SystemExit as error:
            future.set_exception(RuntimeError(f"the tool tried to exit with status {error.code}"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[target], daemon=True, name="unfray-tool").start()
    return future


def _join(future: Future[Any], time_left: Callable[[], float], run: Run) -> Any:
    while not wait([future], max(0, min(0.05, time_left()))).done:
        run.check()
        if time_left() <= 0:
            raise TimedOut
    return future.result()


async def _await(future: "asyncio.Future[Any]", time_left: Callable[[], float]) -> Any:
    try:
        while not future.done():
            if (seconds := time_left()) <= 0:
                raise TimedOut
            await asyncio.wait([future], timeout=min(seconds, 60))
        if future.cancelled():
            raise RuntimeError("the tool was cancelled from within")
        return future.result()
    finally:
        future.cancel()
