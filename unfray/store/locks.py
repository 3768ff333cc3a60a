"""One writer for each thread. Callers in this process queue in order; the database holds off the rest."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager

from unfray.errors import ThreadBusyError
from unfray.forks import ForkSafeLock, at_fork
from unfray.sync_bridge import is_blocking, offload, sleep

Release = Callable[[], None]


# How long a caller waits for a stream that it was itself the last to read. The stream may have been abandoned and
# be about to close. A pool's thread waits longer, since the stream's next read may go to any other thread.
_PATIENCE, _POOL_PATIENCE = 2, 10


class Waiter:
    """A caller's place in the queue."""

    def __init__(self) -> None:
        self.release: Release | None = None
        self.follow_reader()

    def follow_reader(self) -> None:
        """Note who drives the run. A stream calls this whenever it is read, as it may pass from hand to hand."""
        self.thread = threading.current_thread()
        self.task = None if is_blocking() else asyncio.current_task()

    def blocks(self, other: "Waiter") -> bool:
        """Whether `other` cannot go on while this caller waits."""
        return self.thread is other.thread and (self.task is None or other.task in (None, self.task))

    @property
    def patience(self) -> float:
        return _PATIENCE if self.task or self.thread is threading.main_thread() else _POOL_PATIENCE


_queues: dict[Hashable, deque[Waiter]] = {}
_guard = ForkSafeLock()
at_fork(after_in_child=_queues.clear)  # the parent's callers are not in the child


@asynccontextmanager
async def hold(owner: object, thread_id: str, try_lock: Callable[[], Release | None] | None) -> AsyncIterator[Waiter]:
    place, key = Waiter(), (owner, thread_id)
    with _guard:
        queue = _queues.setdefault(key, deque())
        queue.append(place)

    def take() -> None:
        release = try_lock() if try_lock else lambda: None
        with _guard:
            place.release = release
            if release and place not in queue:  # the caller was cancelled meanwhile
                release()

    try:
        pause, stuck = 0.001, 0.0
        while True:
            if queue[0] is place:
                await offload(take)
                if place.release:
                    break
            else:
                stuck = stuck + pause if place.blocks(queue[0]) else 0
            if stuck > place.patience:
                raise ThreadBusyError(
                    f"Thread {thread_id!r} is held by a stream that this caller has not finished. "
                    "Read that stream to its end, or close it, first."
                )
            await sleep(pause)
            pause = min(pause * 1.5, 0.025)
        yield place
    finally:
        with _guard:
            if place.release is not None:
                place.release()
            queue.remove(place)
            if not queue and _queues.get(key) is queue:
                del _queues[key]
