"""Waiting for a change in a background run, on whichever replica it is. One query serves all who wait."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextvars import Context

from unfray.errors import StoreError
from unfray.store.run_log import RunInfo, RunLog
from unfray.sync_bridge import offload

Condition = Callable[[RunInfo | None], bool]

_POLL_SECONDS, _PROBE_SECONDS = 0.1, 1.0
_FRESH_SECONDS = 0.15  # a run that this process has written to since then need not be asked for

log = logging.getLogger("unfray")


class RunWatcher:
    def __init__(self, runs: RunLog) -> None:
        self._runs = runs
        self._waiting: dict[str, dict[asyncio.Future[RunInfo | None], Condition]] = {}
        self._published: dict[str, float] = {}  # when, for each thread that is waited for
        self._polling: asyncio.Task[None] | None = None

    async def until(self, thread_id: str, condition: Condition) -> RunInfo | None:
        """The thread's latest run, once it meets the condition. None if the thread has none."""
        future: asyncio.Future[RunInfo | None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(thread_id, {})[future] = condition
        if not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll(), context=Context())
        try:
            return await future
        finally:
            del self._waiting[thread_id][future]
            if not self._waiting[thread_id]:
                del self._waiting[thread_id]
                self._published.pop(thread_id, None)

    def publish(self, thread_id: str, run: RunInfo | None) -> None:
        """For a change that this process has made, so that nobody here waits for the next poll."""
        if thread_id not in self._waiting:
            return
        self._published[thread_id] = time.monotonic()
        for future, condition in self._waiting[thread_id].items():
            if not future.done() and condition(run):
                future.set_result(run)

    async def _poll(self) -> None:
        probed = time.monotonic()
        while self._waiting:
            await asyncio.sleep(_POLL_SECONDS)
            stale = time.monotonic() - _FRESH_SECONDS
            asked = {key: dict(each) for key, each in self._waiting.items() if self._published.get(key, 0) < stale}
            if not asked:
                continue
            if probe := time.monotonic() > probed + _PROBE_SECONDS:
                probed = time.monotonic()
            try:
                runs = await offload(self._runs.latest, asked, probe=probe)
            except StoreError as error:
                log.warning("The runs cannot be watched: %s", error)
                await asyncio.sleep(_PROBE_SECONDS)
                continue
            for thread_id, waiting in asked.items():  # one who came meanwhile may know of a later state than this
                for future, condition in waiting.items():
                    if not future.done() and condition(runs.get(thread_id)):
                        future.set_result(runs.get(thread_id))
