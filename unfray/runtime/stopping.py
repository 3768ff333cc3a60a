"""Stopping a run. LangGraph waits for its nodes before it tells anyone of a stop, so they are told first."""

import asyncio
import signal
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing
from contextvars import copy_context
from typing import Any

from unfray.sync_bridge import watched

_END = object()


def interruptible(chunks: Generator[Any, None, None], on_stop: Callable[[], None]) -> Generator[Any, None, None]:
    """A sync stream that calls `on_stop` as soon as Ctrl-C is pressed."""

    def interrupt(*_: Any) -> None:
        on_stop()
        raise KeyboardInterrupt

    with closing(chunks):
        while True:
            on_main = threading.current_thread() is threading.main_thread()
            if ours := on_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                signal.signal(signal.SIGINT, interrupt)
            try:
                chunk = next(chunks, _END)
            finally:
                if ours:
                    signal.signal(signal.SIGINT, signal.default_int_handler)
            if chunk is _END:
                return
            yield chunk


async def cancellable(chunks: AsyncGenerator[Any, None], on_stop: Callable[[], None]) -> AsyncGenerator[Any, None]:
    """An async stream that calls `on_stop` as soon as it is cancelled.

    It is read in other tasks than the caller's. Otherwise a node would get the cancel first, and could swallow it.
    """

    async def advance() -> Any:
        return await anext(chunks, _END)

    def stop(cancel: asyncio.CancelledError) -> None:
        on_stop()
        reading.cancel(*cancel.args[:1])  # only once: a second would end LangGraph's wait for its nodes and writes

    context = copy_context()
    async with aclosing(chunks):
        while True:
            reading = asyncio.create_task(advance(), context=context)
            chunk = await watched(reading, on_cancel=stop)
            if chunk is _END:
                return
            yield chunk
