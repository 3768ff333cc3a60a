"""What a store keeps in memory between transactions, by the thread's key. Each part is bounded in bytes."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from unfray.cache import LRUCache, footprint
from unfray.store import index
from unfray.store.codec import LONG_TEXT
from unfray.store.ranges import Ranges
from unfray.store.records import Record
from unfray.store.rows import Known, Rows
from unfray.text import forget_texts

on_delete: list[Callable[[], None]] = [index.forget, forget_texts]  # for caches that hold text, but not by thread

_MB = 1_000_000
_QUOTED = 256

Sizes = dict[int, int]  # the bytes of messages, by row number


class State(NamedTuple):
    """A committed checkpoint with its messages, which the next step need neither read nor pack."""

    record: Record
    messages: Known
    sizes: Sizes


class Cache:
    def __init__(self) -> None:
        self._states: LRUCache[State] = LRUCache(256, max_bytes=48 * _MB)
        self._running: dict[str, dict[tuple[int, bool], State]] = {}
        self._quoted: LRUCache[tuple[Known, Sizes]] = LRUCache(32, max_bytes=16 * _MB)
        self._lexicons: LRUCache[index.Lexicon] = LRUCache(16)  # each has at most 2 MB
        self.vectors: LRUCache[tuple[str, dict[int, bytes]]] = LRUCache(256, max_bytes=64 * _MB)  # a model's, by row

    @contextmanager
    def running(self, thread_id: str) -> Iterator[None]:
        """A running turn keeps its state here whatever its size, or each of its steps would pack it all again."""
        self._running[thread_id] = {}
        try:
            yield
        finally:
            self._running.pop(thread_id, None)

    def fill(self, rows: Rows, ns: str) -> None:
        if state := self._state(rows, ns):
            rows.last = state.record
            rows.known |= state.messages

    def remember(self, rows: Rows, record: Record) -> None:
        lists = (which[record.offset :] if name == "messages" else which for name, which in record.lists.items())
        messages = {seq: rows.known[seq] for which in lists for seq in which}
        key, before = (rows.id, bool(record.ns)), self._state(rows, record.ns)
        state = State(record, messages, _sizes(messages, before.sizes if before else {}))
        self._states.put(key, state, sum(state.sizes.values()))
        self._running.get(rows.name, {})[key] = state

    def peek(self, rows: Rows, numbers: Collection[int]) -> list[BaseMessage]:
        """Folded messages, to be read and not changed. A turn reads the same ones several times."""
        quoted, sizes = self._quoted.get(rows.id) or ({}, {})
        rows.known |= quoted
        found = rows.peek(numbers)
        numbered = zip(numbers, found, strict=True)
        new = {seq: m for seq, m in numbered if isinstance(m.content, str) and len(m.content) < LONG_TEXT}
        if not new.keys() <= quoted.keys():
            quoted = quoted | new if len(quoted) < _QUOTED else new
            sizes = _sizes(quoted, sizes)
            self._quoted.put(rows.id, (quoted, sizes), sum(sizes.values()))
        return found

    def scores(self, rows: Rows, query: Mapping[str, float], within: Ranges) -> dict[int, float]:
        lexicon = self._lexicons.take(rows.id) or index.Lexicon()
        scores = index.search(rows, query, within, lexicon)
        self._lexicons.put(rows.id, lexicon)
        return scores

    def forget(self, thread: int) -> None:
        for nested in (False, True):
            self._states.take((thread, nested))
        for shelf in (self._quoted, self._lexicons, self.vectors):
            shelf.take(thread)
        for empty in on_delete:
            empty()

    def _state(self, rows: Rows, ns: str) -> State | None:
        key = (rows.id, bool(ns))
        return self._running.get(rows.name, {}).get(key) or self._states.get(key)


def _sizes(messages: Known, measured: Sizes) -> Sizes:
    return {seq: measured.get(seq) or footprint(message) for seq, message in messages.items()}
