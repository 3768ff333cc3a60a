"""The passages within a turn's reach that have no vectors yet. A store keeps vectors, or else this process does."""

from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from langchain_core.messages import BaseMessage

from unfray.cache import LRUCache
from unfray.memory.recall import Reach, in_reach
from unfray.memory.transcript import Transcript
from unfray.memory.withheld import Withheld, screened
from unfray.messages.marks import as_seen, full_text, marks_of
from unfray.search.bm25 import Corpus
from unfray.search.passages import is_quotable, searchable, spans
from unfray.search.signs import Matrix, Numbers
from unfray.store.branch import Branch
from unfray.store.vectors import Vectors
from unfray.sync_bridge import offload

Embed: TypeAlias = Callable[[Sequence[str]], Awaitable[Matrix]]

BATCH = 32  # passages
_OVERHEAD = 300  # the bytes that a vector's key and place take


@dataclass
class StoredBacklog:
    """A vector is of the stored message, since both sides of a play use it. Making one may block."""

    branch: Branch
    reach: Reach
    withheld: Withheld
    model: str
    dimensions: int

    def __post_init__(self) -> None:
        with self.branch.corpus() as corpus:
            self._vectors = Vectors(self.branch, self.model, self.dimensions)
            self._keys, self._passages, is_new = self._vectors.lacking(corpus.catalog, in_reach(corpus, self.reach))
        if loaded := is_new.any() and self._vectors.load(self._counts(is_new)):
            is_left = ~np.isin(self._keys, list(loaded))
            self._keys, self._passages = self._keys[is_left], self._passages[is_left]
        self.size = int(self._passages.sum())
        self.subject = self._vectors.index
        self.name: Hashable = self.model, self.reach.across_threads or self.branch.thread_id

    def batches(self) -> Iterator[slice]:
        """Newest first. A message is never split."""
        ends, start = np.cumsum(self._passages), 0
        while start < len(ends):
            stop = max(start + 1, int(ends.searchsorted(ends[start] - self._passages[start] + BATCH, "right")))
            yield slice(start, stop)
            start = stop

    async def fill(self, batch: slice, embed: Embed) -> int:
        """Gives how many passages were embedded. Another process may have done some."""
        counts = self._counts(batch)
        keys = list(counts.keys() - await offload(self._vectors.load, counts))
        sources = await offload(self._vectors.messages, keys, "fold")
        texts = {}
        for key in filter(sources.__contains__, counts):
            message, _, fold = sources[key]
            banned = fold.get("withheld", {}) if isinstance(fold, dict) else {}
            if seen := _allowed(screened(message, banned), self.withheld):
                texts[key] = [_text(seen, *span) for span in spans(full_text(message))]
        self._vectors.leave_out([key for key in keys if key not in texts])
        if not (every := [text for each in texts.values() for text in each]):
            return 0
        parts = []
        for start in range(0, len(every), BATCH):
            if start:
                await offload(self._vectors.require_open)
            parts.append(await embed(every[start : start + BATCH]))
        made = np.split(np.concatenate(parts), np.cumsum([len(each) for each in texts.values()])[:-1])
        await offload(self._vectors.keep, dict(zip(texts, made, strict=True)), sources)
        return len(every)

    def nearest(self, corpus: Corpus, asked: Matrix, count: int) -> dict[int, Matrix]:
        return self._vectors.nearest(corpus.catalog, asked, in_reach(corpus, self.reach), count)

    def _counts(self, which: slice | np.ndarray) -> dict[int, int]:
        return dict(zip(self._keys[which].tolist(), self._passages[which].tolist(), strict=True))


@dataclass
class StateBacklog:
    """For a thread without a store. Its vectors are remembered by their text's digest. Making one may block."""

    transcript: Transcript
    reach: Reach
    withheld: Withheld
    remembered: LRUCache[Matrix]

    def __post_init__(self) -> None:
        with self.transcript.corpus() as corpus:
            entries, (found, digests) = corpus.catalog.entries, self._reached(corpus)
            places = np.transpose([corpus.catalog.places.position, entries.start, entries.stop])[found].tolist()
        self._lacking = [
            (digest, *place)
            for digest, place in dict(zip(digests, places, strict=True)).items()
            if self.remembered.get(digest) is None
        ][::-1]
        self.size = len(self._lacking)
        self.name: Hashable = tuple(digests[:2])
        self.subject: Hashable = self.remembered, self.name

    def batches(self) -> Iterator[slice]:
        return (slice(start, start + BATCH) for start in range(0, self.size, BATCH))

    async def fill(self, batch: slice, embed: Embed) -> int:
        texts = {}
        for digest, at, start, stop in self._lacking[batch]:
            message = self.transcript.read([at]).get(at)
            if message and self.remembered.get(digest) is None and (seen := _allowed(message, self.withheld)):
                texts[digest] = _text(seen, start, stop)
        if texts:
            for digest, vector in zip(texts, await embed(list(texts.values())), strict=True):
                self.remembered.put(digest, vector.copy(), vector.nbytes + _OVERHEAD)
        return len(texts)

    def nearest(self, corpus: Corpus, asked: Matrix, count: int) -> dict[int, Matrix]:
        """All of them, since such a turn reads every message anyway."""
        found, digests = self._reached(corpus)
        vectors = zip(found.tolist(), map(self.remembered.get, digests), strict=True)
        return {entry: vector for entry, vector in vectors if vector is not None}

    def _reached(self, corpus: Corpus) -> tuple[Numbers, list[int]]:
        entries, found = corpus.catalog.entries, np.flatnonzero(in_reach(corpus, self.reach))
        return found, (entries.digest[found].astype(np.int64) << 32 | entries.size[found]).tolist()


def _allowed(message: BaseMessage, withheld: Withheld) -> BaseMessage | None:
    """The message as a model may see it, if anything of it is left."""
    message = screened(message, withheld)
    return as_seen(message) if marks_of(message).get("withheld", "media") == "media" and is_quotable(message) else None


def _text(message: BaseMessage, start: int, stop: int) -> str:
    return searchable(message, full_text(message)[start : stop or None])
