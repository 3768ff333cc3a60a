"""One body of code for sync and async callers.

Whatever waits is written once, as a coroutine, and waits only through this module. Under `run_sync`
each wait takes its blocking form, so the coroutine never suspends and needs no event loop.
"""

import asyncio
import inspect
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NoReturn, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

_FIRST_GRACE = 0.25  # seconds in which cancelled work may tidy up, before it is cancelled again

_blocking = ContextVar("unfray_blocking", default=False)
_on_loop = ContextVar("unfray_on_loop", default=False)  # within the first try of `offload_if_blocking`


class WouldBlock(BaseException):
    """See `offload_if_blocking`. No `except Exception` takes it for a failure."""


class _Mode:
    """Sets the mode for a block. A class, since each token passes through it, and `contextmanager` is slower."""

    def __init__(self, *, blocking: bool) -> None:
        self._blocking = blocking

    def __enter__(self) -> None:
        self._token = _blocking.set(self._blocking)

    def __exit__(self, *_: object) -> None:
        _blocking.reset(self._token)


def is_blocking() -> bool:
    """Whether the running coroutine is driven by `run_sync`."""
    return _blocking.get()


def run_sync(work: Awaitable[T]) -> T:
    """Run a coroutine to its end in this thread."""
    with _Mode(blocking=True):
        try:
            work.__await__().send(None)
        except StopIteration as done:
            result: T = done.value
            return result
    raise RuntimeError("A coroutine under run_sync() waited without going through unfray.sync_bridge.")


def iterate_sync(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """`run_sync` for an async generator."""
    try:
        while True:
            yield run_sync(anext(items))
    except StopAsyncIteration:
        return
    finally:
        run_sync(items.aclose())


async def call_sync_or_async(
    blocking: Callable[..., T], waiting: Callable[..., Awaitable[T]], *args: Any, **kw: Any
) -> T:
    """Call whichever of two twins, such as `invoke` and `ainvoke`, suits the caller."""
    if not is_blocking():
        return await waiting(*args, **kw)
    with _Mode(blocking=False):  # foreign code may start an event loop of its own
        return blocking(*args, **kw)


async def stream_sync_or_async(
    blocking: Callable[..., Iterator[T]], waiting: Callable[..., AsyncIterator[T]], *args: Any, **kw: Any
) -> AsyncGenerator[T, None]:
    """`call_sync_or_async` for generators, such as `stream` and `astream`."""
    items: Any = (blocking if is_blocking() else waiting)(*args, **kw)
    end = object()
    try:
        while (item := await call_sync_or_async(next, anext, items, end)) is not end:
            yield item
    finally:
        await call_sync_or_async(lambda: items.close(), lambda: items.aclose())


async def offload(work: Callable[P, T], *args: P.args, **kw: P.kwargs) -> T:
    """Call a blocking function, off the event loop if there is one."""
    return await call_sync_or_async(work, partial(in_thread, work), *args, **kw)


async def offload_if_blocking(work: Callable[[], T], *, shield: bool = False) -> T:
    """As `offload`, for work that a cache or a buffer often serves. A thread would then cost more than the work.

    It is tried on the event loop, and begun again in a thread if it comes to `before_blocking`.
    """
    if is_blocking():
        return await offload(work)
    token = _on_loop.set(True)
    try:
        with suppress(WouldBlock):
            return work()
    finally:
        _on_loop.reset(token)
    return await (shielded(in_thread(work)) if shield else in_thread(work))


def before_blocking() -> None:
    """Call it before long work, a wait for a disk, a server or a lock, or a change that must not be made twice."""
    if _on_loop.get():
        raise WouldBlock


def in_thread(work: Callable[P, T], *args: P.args, **kw: P.kwargs) -> asyncio.Future[T]:
    """As `asyncio.to_thread`, but `shielded` needs no task for it."""
    return asyncio.get_running_loop().run_in_executor(None, copy_context().run, partial(work, *args, **kw))


async def call_user_code(work: Callable[..., T | Awaitable[T]], *args: Any) -> T:
    """Call a function that is not ours. It may be a coroutine that really waits, even under a sync caller."""
    with _Mode(blocking=False):
        result = work(*args)
    if not inspect.isawaitable(result):
        return result

    async def finish() -> T:
        return cast(T, await result)

    return await call_sync_or_async(lambda: _run_in_new_loop(finish()), finish)


def _run_in_new_loop(work: Coroutine[Any, Any, T]) -> T:
    """In this thread, where Ctrl-C reaches it, unless a loop is running here, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as other_thread:
            return other_thread.submit(copy_context().run, asyncio.run, work).result()
    return asyncio.run(work)


async def sleep(seconds: float) -> None:
    await call_sync_or_async(time.sleep, asyncio.sleep, seconds)


async def shielded(work: Awaitable[T]) -> T:
    """Finish the work, however often the caller is cancelled meanwhile. Such a cancel is raised afterwards."""
    if is_blocking():
        return await work
    return await watched(asyncio.ensure_future(work), on_cancel=lambda _: None)


async def insistent(work: Awaitable[T]) -> T:
    """Await work that may swallow a cancel, as `asyncio.wait_for` can on Python 3.11: cancel it until it ends."""
    task = asyncio.ensure_future(work)

    def insist(cancel: asyncio.CancelledError, seconds: float = _FIRST_GRACE) -> None:
        if task.cancel(*cancel.args[:1]):
            task.get_loop().call_later(seconds, insist, cancel, seconds * 2)

    return await watched(task, on_cancel=insist)


async def watched(task: asyncio.Future[T], on_cancel: Callable[[asyncio.CancelledError], None]) -> T:
    """The task's result. A cancel goes to `on_cancel`, not to the task, and is raised once the task has ended."""
    try:
        if not task.done():
            await asyncio.wait([task])
    except asyncio.CancelledError as cancel:
        on_cancel(cancel)
        await raise_when_done(cancel, task)
    return task.result()


async def raise_when_done(stop: BaseException, task: asyncio.Future[Any]) -> NoReturn:
    """Raise `stop` once the task has ended, however often the caller is cancelled meanwhile."""
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    raise stop from None if task.cancelled() else task.exception()
