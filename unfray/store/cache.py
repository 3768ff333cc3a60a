"""What a store keeps in memory between transactions, by the thread's key. Each part is bounded in bytes."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import cachetools
from langchain_core.messages import BaseMessage

from unfray.cache import LRUCache, footprint
from unfray.documents import reading
from unfray.messages.marks import calls_of
from unfray.search import passages
from unfray.search.bm25 import Corpus
from unfray.search.signs import Signs
from unfray.store import index
from unfray.store.checkpoint import Record
from unfray.store.codec import Blobs, build_message
from unfray.store.index_reader import IndexReader
from unfray.store.profile_reader import ProfileReader
from unfray.store.ranges import Ranges
from unfray.store.rows import Known, Rows, Scoped
from unfray.text import forget_texts

# For caches that hold text, but not by thread.
on_delete: list[Callable[[], None]] = [passages.forget, forget_texts, reading.forget]
on_forget: list[Callable[[], None]] = []  # for those that are too costly to empty at every deletion

_PLAIN_BYTES = 4000  # what a message takes beside its text
_MB = 1_000_000
# Of one thread. It must hold all that a turn can recall, or each read would evict what the next one needs.
_QUOTED_BYTES = 2_500_000

Sizes = dict[int, int]  # the bytes of messages, by row number


class State(NamedTuple):
    """A committed checkpoint with its messages, which the next step need neither read nor pack."""

    record: Record
    messages: Known
    sizes: Sizes
    blobs: Blobs


class Cache:
    def __init__(self) -> None:
        self._states: LRUCache[State] = LRUCache(256, max_bytes=48 * _MB)
        self._running: dict[str, dict[tuple[int, bool], State]] = {}
        self._epochs: LRUCache[int] = LRUCache(4096)  # of the threads whose epoch is not the first
        self._quoted: LRUCache[cachetools.LRUCache[int, BaseMessage]] = LRUCache(256, max_bytes=16 * _MB)
        self._elsewhere: LRUCache[BaseMessage] = LRUCache(2048, max_bytes=8 * _MB)
        self._numbers: LRUCache[int] = LRUCache(4096)  # the rows of folded messages, by their ids
        self._readers: LRUCache[IndexReader] = LRUCache(256, max_bytes=48 * _MB)  # by their index's key
        self.signs: LRUCache[dict[str, Signs]] = LRUCache(256, max_bytes=64 * _MB)  # likewise, and then by model
        self._profiles: LRUCache[ProfileReader] = LRUCache(256, max_bytes=64 * _MB)  # by the same key

    @contextmanager
    def running(self, thread_id: str) -> Iterator[None]:
        """A running turn keeps its state here whatever its size, or each of its steps would pack it all again."""
        self._running[thread_id] = {}
        try:
            yield
        finally:
            self._running.pop(thread_id, None)

    def fill(self, rows: Rows, ns: str) -> None:
        """A graph and its subgraphs hand messages to each other, so it knows those of both."""
        self._drop_outdated(rows)
        if other := self._state(rows, nested=not ns):
            rows.known |= other.messages
        if state := self._state(rows, nested=bool(ns)):
            rows.last = state.record
            rows.known |= state.messages
            rows.state_blobs.maps.append(state.blobs)

    def remember(self, rows: Rows, record: Record) -> None:
        if rows.epoch < (self._epochs.get(rows.id) or 0):
            return
        lists = (which[record.offset :] if name == "messages" else which for name, which in record.lists.items())
        messages = {seq: rows.known[seq] for which in lists for seq in which}
        key, before = (rows.id, bool(record.ns)), self._state(rows, nested=bool(record.ns))
        blobs = dict(rows.state_blobs.maps[0])
        state = State(record, messages, _sizes(messages, before.sizes if before else {}), blobs)
        self._states.put(key, state, sum(state.sizes.values()) + sum(map(len, blobs.values())))
        self._running.get(rows.name, {})[key] = state

    def peek(self, rows: Rows, numbers: Collection[int]) -> list[BaseMessage]:
        """Folded messages, to be read and not changed. A turn reads the same ones several times."""
        quoted = self._quoted.take(rows.id) or cachetools.LRUCache(_QUOTED_BYTES, getsizeof=_weight)
        try:
            cached = {seq: quoted[seq] for seq in numbers if seq in quoted}
            rows.known |= cached
            found = rows.peek(numbers)
            for seq, message in zip(numbers, found, strict=True):
                if seq not in cached and _weight(message) < _QUOTED_BYTES / 25:
                    quoted[seq] = message
            return found
        finally:
            self._quoted.put(rows.id, quoted, int(quoted.currsize))

    def peek_elsewhere(self, rows: Rows, wanted: Collection[tuple[int, int]]) -> dict[tuple[int, int], BaseMessage]:
        """As `peek`, for messages of other threads, by thread's key and row's number."""
        found = {key: message for key in wanted if (message := self._elsewhere.get(key))}
        for key, body in rows.bodies_of([key for key in wanted if key not in found]):
            found[key] = message = build_message(rows.unpack(body))
            self._elsewhere.put(key, message, _weight(message))
        return found

    def positions(self, rows: Rows, ids: Iterable[str], within: Ranges) -> list[int]:
        """Where those of these messages stand that are in a transcript. Each step looks for the pinned ones."""
        found, unknown = [], []
        for message_id in ids:
            key = rows.codec.number(message_id)
            if (seq := self._numbers.get((rows.id, key))) is not None and (at := within.position(seq)) is not None:
                found.append(at)
            else:
                unknown.append(key)
        for key, seq in rows.among("SELECT key, seq FROM unfray_messages WHERE thread = ? AND key", unknown):
            if (at := within.position(seq)) is not None:
                self._numbers.put((rows.id, key), seq)
                found.append(at)
        return found

    @contextmanager
    def corpus(self, rows: Rows, transcript: Ranges) -> Iterator[Corpus]:
        """The index that holds this thread, which shows this transcript."""
        self._drop_outdated(rows)
        key = index.scope_of(rows).id
        reader = self._readers.take(key) or IndexReader()
        yield reader.corpus(rows, transcript)
        self._readers.put(key, reader, reader.nbytes)

    @contextmanager
    def profile(self, within: Scoped, user: int) -> Iterator[ProfileReader]:
        """A user's profile, as it is now. Call it only in a transaction that has written nothing."""
        reader = self._profiles.get(-user) or ProfileReader()
        with reader.lock:
            reader.follow(within, user)
            yield reader
        self._profiles.put(-user, reader, reader.nbytes)

    def forget(self, thread: int) -> None:
        """Takes a thread's key, or that of a user's index."""
        for nested in (False, True):
            self._states.take((thread, nested))
        for part in (self._quoted, self._profiles, self._readers, self.signs):
            part.take(thread)
        self._elsewhere.clear()
        for empty in on_delete:
            empty()

    def forget_wholly(self, *threads: int) -> None:
        """As `forget`, with the summaries that this process keeps for histories that are passed in again."""
        for thread in threads:
            self.forget(thread)
        for empty in on_forget:
            empty()

    def _drop_outdated(self, rows: Rows) -> None:
        """Forgetting, in any process, rewrites a thread's rows and raises its epoch."""
        if rows.epoch and rows.epoch > (self._epochs.get(rows.id) or 0):
            self.forget_wholly(rows.id)
            self._epochs.put(rows.id, rows.epoch)

    def _state(self, rows: Rows, *, nested: bool) -> State | None:
        key = (rows.id, nested)
        return self._running.get(rows.name, {}).get(key) or self._states.get(key)


def _weight(message: BaseMessage) -> int:
    """About its bytes in memory. Only the parts that may be large are walked, as recall reads many."""
    is_plain = isinstance(message.content, str) and message.type != "tool" and not message.additional_kwargs
    if is_plain and not calls_of(message):
        return sys.getsizeof(message.content) + _PLAIN_BYTES
    parts = [message.content, message.additional_kwargs, calls_of(message), getattr(message, "artifact", None)]
    return footprint(parts) + _PLAIN_BYTES


def _sizes(messages: Known, measured: Sizes) -> Sizes:
    return {seq: measured.get(seq) or footprint(message) for seq, message in messages.items()}
