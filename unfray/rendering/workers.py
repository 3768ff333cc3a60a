"""Rendering in other processes, since nothing can stop a slow lexer in this one, and it would hold up every run."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import LifoQueue

SECONDS_PER_TEXT = 3.0
SECONDS_PER_BATCH = 10.0

_WORKERS = 2


class RenderPool:
    """A process starts when it is first needed."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_WORKERS, "unfray-render")
        self._workers = [_Worker() for _ in range(_WORKERS)]
        self._idle = LifoQueue[_Worker]()
        for worker in self._workers:
            self._idle.put(worker)

    async def render(self, texts: Sequence[str]) -> list[bytes]:
        """The JSON of each text's `Rendered`, or `null` if it took too long."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._render, texts)

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _render(self, texts: Sequence[str]) -> list[bytes]:
        worker, deadline = self._idle.get(), time.monotonic() + SECONDS_PER_BATCH

        def attempt(text: str, simple: bool) -> bytes | None:
            return worker.render(text, simple) if time.monotonic() < deadline else None

        try:
            return [attempt(text, simple=False) or attempt(text, simple=True) or b"null" for text in texts]
        finally:
            self._idle.put(worker)


class _Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def render(self, text: str, simple: bool) -> bytes | None:
        command = [sys.executable, "-P", "-m", "unfray.rendering"]
        process = self._process = self._process or subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert process.stdin and process.stdout
        with suppress(OSError, ValueError):  # it has ended, or was stopped
            process.stdin.write(json.dumps([text, simple, SECONDS_PER_TEXT]).encode() + b"\n")
            process.stdin.flush()
            if (answer := process.stdout.readline()).endswith(b"\n"):
                return answer.rstrip()
        self.stop()
        return None

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()
