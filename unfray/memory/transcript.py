"""All the messages of the current thread, whether they lie in the state or have left it for a store."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from langchain_core.messages import BaseMessage

from unfray.cache import LRUCache
from unfray.store import ranking
from unfray.store.branch import Branch

Placed = dict[int, BaseMessage]  # messages by their position in the transcript

_CHUNK = 64
_indexed: LRUCache["array[int]"] = LRUCache(1024, max_bytes=32_000_000)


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

    def search(self, query: Mapping[str, float], before: int) -> dict[int, float]:
        """The keyword scores of the messages before a position."""


def size_of(transcript: Transcript) -> int:
    return transcript.offset + len(transcript.messages)


def count_through(messages: Sequence[BaseMessage], message_id: str | None) -> int:
    """How many messages there are up to and including this one, or 0 if it is not among them."""
    return next((at + 1 for at, message in enumerate(messages) if message.id == message_id), 0) if message_id else 0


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

    def search(self, query: Mapping[str, float], before: int) -> dict[int, float]:
        texts = list(map(ranking.searchable, self.messages[:before]))
        runs = [_postings(start, tuple(texts[start : start + _CHUNK])) for start in range(0, before, _CHUNK)]
        weights = {_number(term): weight for term, weight in query.items()}
        found = {term: [posting for run in runs for posting in ranking.of_term(run, term)] for term in weights}
        return ranking.score(weights, found, before)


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

    def search(self, query: Mapping[str, float], before: int) -> dict[int, float]:
        return self.branch.search(query, before)


def _number(term: str) -> int:
    return hash(term) & 0xFFFFFFFF


def _postings(start: int, texts: tuple[str, ...]) -> Sequence[int]:
    """Remembered by content, so that a history that is passed in again is not indexed again."""
    key = (start, hash(texts))
    if (run := _indexed.get(key)) is None:
        run = array("Q", ranking.postings(enumerate(texts, start), _number))
    _indexed.put(key, run, len(run) * run.itemsize)
    return run
