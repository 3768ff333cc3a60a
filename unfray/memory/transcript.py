"""All the messages of the current thread, whether they lie in the state or have left it for a store."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from langchain_core.messages import BaseMessage

from unfray.cache import LRUCache
from unfray.messages.marks import full_text, time_of
from unfray.search.bm25 import Corpus
from unfray.search.catalog import Catalog
from unfray.search.passages import passages_of
from unfray.store.branch import Branch
from unfray.store.ranges import Ranges

Placed = dict[int, BaseMessage]  # messages by their position in the transcript

_STATE_THREAD = 1  # the key that a state's messages have in their catalog
# So that a history that is passed in again is not indexed again. Each has its rows, by a message's position and hash.
_catalogs: LRUCache[tuple[Catalog, dict[tuple[int, int], int]]] = LRUCache(256, max_bytes=32_000_000)


class Transcript(Protocol):
    """Its methods may block. The messages that they give are shared, and must not be changed."""

    @property
    def messages(self) -> Sequence[BaseMessage]:
        """Those in the state."""

    @property
    def offset(self) -> int:
        """How many came before those."""

    @property
    def branch(self) -> Branch | None:
        """Where a store holds the messages, and their vectors."""

    def read(self, positions: Iterable[int]) -> Placed:
        """In the order given. A position that holds no message is passed over."""

    def locate(self, ids: Sequence[str]) -> Placed:
        """Those of these messages that it holds, in its own order."""

    def corpus(self) -> AbstractContextManager[Corpus]:
        """The index that holds these messages. Within the block, use the store only through this transcript."""


def size_of(transcript: Transcript) -> int:
    return transcript.offset + len(transcript.messages)


def count_through(messages: Sequence[BaseMessage], message_id: str | None) -> int:
    """How many messages there are up to and including this one, or 0 if it is not among them."""
    counts = range(len(messages) if message_id else 0, 0, -1)  # a bookmark is near the end of a long thread
    return next((count for count in counts if messages[count - 1].id == message_id), 0)


@dataclass(frozen=True)
class StateTranscript:
    """The state holds every message."""

    messages: Sequence[BaseMessage]
    offset = 0
    branch = None

    def read(self, positions: Iterable[int]) -> Placed:
        return {at: self.messages[at] for at in positions if 0 <= at < len(self.messages)}

    def locate(self, ids: Sequence[str]) -> Placed:
        wanted = set(ids)
        return {at: message for at, message in enumerate(self.messages) if message.id in wanted}

    @contextmanager
    def corpus(self) -> Iterator[Corpus]:
        hashes = [hash((each.type, each.name, full_text(each), time_of(each))) for each in self.messages]
        catalog, rows = _catalogs.take(key := hash(tuple(map(full_text, self.messages[:2])))) or (Catalog(), {})
        if len(rows) > 2 * len(hashes):  # most of them are another conversation's, which began the same
            catalog, rows = Catalog(), {}
        new = [(at, each) for at, each in enumerate(hashes) if (at, each) not in rows]
        rows |= {place: row for row, place in enumerate(new, len(rows))}
        catalog.add(passages_of(((_STATE_THREAD, rows[at, each], self.messages[at]) for at, each in new), _number))
        catalog.show({_STATE_THREAD: Ranges.of(map(rows.__getitem__, enumerate(hashes))).runs})
        yield Corpus(catalog, _number, _STATE_THREAD)
        _catalogs.put(key, (catalog, rows), catalog.nbytes + 200 * len(rows))


@dataclass(frozen=True)
class StoredTranscript:
    """The state holds the latest messages, and a store holds all."""

    messages: Sequence[BaseMessage]
    offset: int
    branch: Branch

    def read(self, positions: Iterable[int]) -> Placed:
        wanted = list(positions)
        gone = [at for at in wanted if 0 <= at < self.offset]
        found = self.branch.read(gone) if gone else {}
        found |= {at: self.messages[at - self.offset] for at in wanted if 0 <= at - self.offset < len(self.messages)}
        return {at: found[at] for at in wanted if at in found}

    def locate(self, ids: Sequence[str]) -> Placed:
        wanted = set(ids)
        found = {at: message for at, message in enumerate(self.messages, self.offset) if message.id in wanted}
        if self.offset and (gone := wanted - {message.id for message in found.values()}):
            found |= self.branch.locate(gone, self.offset)
        return dict(sorted(found.items()))

    def corpus(self) -> AbstractContextManager[Corpus]:
        return self.branch.corpus()


def _number(term: str) -> int:
    return hash(term) & 0xFFFFFFFF
