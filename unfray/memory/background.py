"""Work that no turn waits for. Each subject has one thread at most, which ends when its work does."""

import atexit
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from unfray.forks import ForkSafeLock, at_fork

Job = Iterator[object]  # each item is a step, which has been taken by the time it is given

_EXIT_SECONDS = 2


@dataclass
class _Worker:
    thread: threading.Thread
    jobs: dict[Hashable, Job] = field(default_factory=dict)  # the latest comes last, and is done first


_workers: dict[Hashable, _Worker] = {}
_lock = ForkSafeLock()
_exiting = threading.Event()

is_exiting: Callable[[], bool] = _exiting.is_set


def start(subject: Hashable, name: Hashable, job: Job) -> None:
    """The job, which must not raise, takes the place of any with the same name."""
    with _lock:
        if subject not in _workers:
            thread = threading.Thread(target=_work, args=[subject], name="unfray-background", daemon=True)
            thread.start()
            _workers[subject] = _Worker(thread)
        _workers[subject].jobs.pop(name, None)
        _workers[subject].jobs[name] = job


def is_busy(subject: Hashable) -> bool:
    return subject in _workers


def wait_for(subject: Hashable) -> None:
    if worker := _workers.get(subject):
        worker.thread.join()


def _work(subject: Hashable) -> None:
    while True:
        with _lock:
            jobs = _workers[subject].jobs
            if not jobs or is_exiting():
                del _workers[subject]
                return
            name, job = next(reversed(jobs.items()))
        if next(job, job) is job:
            with _lock:
                if jobs.get(name) is job:
                    del jobs[name]


@atexit.register
def _stop() -> None:
    """Python aborts if it ends while a thread is in a native library, so a step gets a moment to finish."""
    _exiting.set()
    deadline = time.monotonic() + _EXIT_SECONDS
    for worker in list(_workers.values()):
        worker.thread.join(max(0, deadline - time.monotonic()))


at_fork(after_in_child=_workers.clear)
