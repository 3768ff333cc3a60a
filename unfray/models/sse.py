"""The events of a streamed reply. Unlike the client's own reader, this tells whether the stream was terminated."""

import json
import time
from collections.abc import Iterator
from typing import Any

from unfray.models.faults import BadReply


class EventReader:
    """Takes bytes as they arrive, and gives the JSON of each `data:` line."""

    def __init__(self, patience: float | None = None) -> None:
        self.done = False  # the terminator has come
        self.count = 0  # of the events so far
        self._patience, self._last_event = patience, time.monotonic()
        self._unfinished = bytearray()
        self._other_lines: list[bytes] = []

    def feed(self, data: bytes) -> Iterator[Any]:
        *lines, rest = data.split(b"\n")
        if lines and self._unfinished:
            lines[0], self._unfinished = bytes(self._unfinished) + lines[0], bytearray()
        self._unfinished += rest
        for line in filter(None, lines):
            yield from self._read(line)
        if self._patience and time.monotonic() - self._last_event > self._patience:
            raise TimeoutError("the stream is open, but brings nothing")

    def finish(self) -> Iterator[Any]:
        """The last line, or the whole body if it was no stream at all."""
        yield from self._read(bytes(self._unfinished))
        if not self.count and (body := b"\n".join(self._other_lines).strip()):
            self.done = True
            try:
                yield json.loads(body)
            except ValueError:
                raise BadReply(body.decode(errors="replace")) from None

    def _read(self, line: bytes) -> Iterator[Any]:
        field, _, value = line.partition(b":")
        if field != b"data":
            if not self.count and field not in (b"", b"event", b"id", b"retry"):
                self._other_lines.append(line)
        elif value.strip().startswith(b"[DONE]"):
            self.done = True
        elif value.strip() and not self.done:
            self.count += 1
            yield json.loads(value.decode(errors="surrogatepass"))
            self._last_event = time.monotonic()  # only now, since the reader may have been slow
