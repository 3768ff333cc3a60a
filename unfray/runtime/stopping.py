"""Stopping a run. LangGraph waits for its nodes before it tells anyone of a stop, so they are told first."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing
from contextvars import copy_context
from typing import Any

from unfray.models.relay import pushed_replies
from unfray.runtime.chunks import token_of
from unfray.sync_bridge import raise_when_done
from unfray.upstream import raw_signal as signal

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
    ready: asyncio.Queue[Any] = asyncio.Queue()
    context, pushed = copy_context(), set[str | None]()
    context.run(pushed_replies.set, pushed)

    async def read() -> bool:
        """One chunk, or the rest of a reply, so that no step begins ahead of the caller. False at the end."""
        async for chunk in chunks:
            ready.put_nowait(chunk)
            token = token_of(chunk)
            if not token or token.id not in pushed or token.chunk_position == "last":
                return True
        return False

    async with aclosing(chunks):
        while True:
            reading = asyncio.create_task(read(), context=context)
            reading.add_done_callback(lambda _: ready.put_nowait(_END))
            try:
                while (chunk := await ready.get()) is not _END:
                    yield chunk
            except (asyncio.CancelledError, GeneratorExit) as stop:
                on_stop()
                reading.cancel(*stop.args[:1])  # once: a second would end LangGraph's wait for its nodes and writes
                await raise_when_done(stop, reading)
            if not reading.result():
                return
