"""How much work the server accepts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fastapi import HTTPException

from unfray.runtime.runner import Runner

GRACE_SECONDS = 10  # after SIGTERM, in which runs may finish; then they stop at the end of their step


@dataclass(kw_only=True)
class Limits:
    """Those of one process, and the count of its runs against them."""

    body_bytes: int = 20_000_000
    batch: int = 16
    runs: int = 256
    queue: int = 8
    """Runs on one thread, the one in progress included."""
    import_bytes: int = 500_000_000

    _running: set[Runner] = field(default_factory=set, init=False, repr=False)
    _is_draining: bool = field(default=False, init=False, repr=False)

    @contextmanager
    def _admit(self, runner: Runner) -> Iterator[None]:
        queued = sum(other.thread.id == runner.thread.id for other in self._running)
        if len(self._running) >= self.runs or queued >= self.queue:
            raise HTTPException(429, "Too many runs are in progress, here or on this thread.", {"Retry-After": "1"})
        self._running.add(runner)
        try:
            yield
        finally:
            self._running.remove(runner)

    def drain(self) -> None:
        """Have every run stop once its step is saved, and end the streams that follow runs."""
        self._is_draining = True
        for runner in self._running:
            runner.drain()
