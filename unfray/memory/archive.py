"""The whole of the current thread, whether it lies in the state or has left for a `ThreadStore`."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from unfray.cache import LRUCache
from unfray.kinds import OFFSET
from unfray.store import ThreadStore, ranking
from unfray.store.branch import Branch
from unfray.upstream import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY

_CHUNK = 64
_indexed: LRUCache["array[int]"] = LRUCache(1024, max_bytes=32_000_000)


@dataclass(frozen=True)
class Archive:
    """Messages are addressed by their position in the transcript. Where there is a branch, methods block."""

    messages: Sequence[BaseMessage]
    offset: int = 0
    branch: Branch | None = None
    holds_all: bool = False  # whether the store has every message of the state, so that some may leave it

    @classmethod
    def of(cls, state: Mapping[str, Any], config: RunnableConfig) -> "Archive":
        messages, offset, given = state["messages"], state.get(OFFSET) or 0, config.get("configurable", {})
        store, nested = given.get(CONFIG_KEY_CHECKPOINTER), "|" in given.get("checkpoint_ns", "")
        holds_all = given.get(CONFIG_KEY_DURABILITY) == "sync" and OFFSET in state
        if not isinstance(store, ThreadStore) or nested or not (holds_all or offset):
            return cls(messages)
        return cls(messages, offset, Branch(store, str(given["thread_id"]), given["checkpoint_map"][""]), holds_all)

    def read(self, positions: Iterable[int]) -> dict[int, BaseMessage]:
        wanted = list(positions)
        gone = [at for at in wanted if 0 <= at < self.offset]
        found = self.branch.read(gone) if gone and self.branch else {}
        found |= {at: self.messages[at - self.offset] for at in wanted if 0 <= at - self.offset < len(self.messages)}
        return {at: found[at] for at in wanted if at in found}

    def locate(self, ids: Sequence[str]) -> dict[int, BaseMessage]:
        wanted = set(ids)
        found = {self.offset + at: message for at, message in enumerate(self.messages) if message.id in wanted}
        if self.branch and self.offset and (gone := wanted - {message.id for message in found.values()}):
            found |= self.branch.locate(gone, self.offset)
        return dict(sorted(found.items()))

    def search(self, query: Mapping[str, float], before: int) -> dict[int, float]:
        """The keyword scores of the messages before a position."""
        if self.branch:
            return self.branch.search(query, before)
        texts = list(map(ranking.searchable, self.messages[:before]))
        runs = [_postings(start, tuple(texts[start : start + _CHUNK])) for start in range(0, before, _CHUNK)]
        weights = {_number(term): weight for term, weight in query.items()}
        found = {term: [posting for run in runs for posting in ranking.of_term(run, term)] for term in weights}
        return ranking.score(weights, found, before)


def _number(term: str) -> int:
    return hash(term) & 0xFFFFFFFF


def _postings(start: int, texts: tuple[str, ...]) -> Sequence[int]:
    """Remembered by content, so that a history that is passed in again is not indexed again."""
    key = (start, hash(texts))
    if (run := _indexed.get(key)) is None:
        run = array("Q", ranking.postings(enumerate(texts, start), _number))
    _indexed.put(key, run, len(run) * run.itemsize)
    return run
