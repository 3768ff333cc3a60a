"""Exact keyword search: of one thread, of one user's threads, or of all."""

import heapq
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from langchain_core.messages import BaseMessage

from unfray.search.bm25 import Corpus
from unfray.store import hidden, records, users
from unfray.store.batches import Batches
from unfray.store.cache import Cache
from unfray.store.codec import Codec
from unfray.store.index_reader import IndexReader
from unfray.store.ranges import Ranges
from unfray.store.rows import Rows
from unfray.text import terms

Query: TypeAlias = Mapping[str, float]  # terms with their weights
Bounds: TypeAlias = tuple[bytes, bytes]


@dataclass(frozen=True, kw_only=True)
class Hit:
    thread_id: str
    position: int
    message: BaseMessage
    score: float  # the number of the query's terms that it holds, and a fraction for how well
    is_exact: bool = True  # otherwise no message holds a word of the query, and this one has some of its characters


class Found(NamedTuple):
    """A hit whose message is not yet read. The greatest is the best, and of equal scores the newest."""

    score: float
    minute: int
    thread: int
    position: int
    row: int


def queries_for(text: str) -> Iterator[dict[str, float]]:
    """To be tried in turn. Single characters of a longer word are a last resort."""
    every = dict.fromkeys(terms(text), 1.0)
    in_pairs = {character for term in every if len(term) > 1 for character in term}
    yield (whole := {term: 1.0 for term in every if term.isascii() or term not in in_pairs})
    if len(whole) < len(every):
        yield every


class Search:
    """Gathers the best `count` messages, from one index after another."""

    def __init__(self, sql: Batches, codec: Codec, cache: Cache, count: int) -> None:
        self._sql, self._codec, self._cache, self._count = sql, codec, cache, count
        self.found: list[Found] = []

    def in_thread(self, query: Query, rows: Rows, user_id: object = None) -> None:
        if user_id is not None:
            users.require_owner(rows, user_id)
        with self._cache.corpus(rows, records.latest(rows).transcript) as corpus:
            self._gather(corpus, query, [rows.id])

    def in_memory(self, query: Query, user: int, names: Bounds | None) -> None:
        """Among a user's threads, or those of them whose names lie between the bounds."""
        if not user:
            return
        statement = "SELECT id FROM unfray_threads WHERE owner = ? AND name >= ? AND name < ?"
        threads = [thread for (thread,) in self._sql(statement, user, *names)] if names else None
        with self._cache.corpus(self._rows(0, owner=user), Ranges()) as corpus:
            self._gather(corpus, query, threads)

    def in_all(self, query: Query, names: Bounds) -> None:
        named = "FROM unfray_threads WHERE name >= ? AND name < ?"
        for (user,) in self._sql(f"SELECT DISTINCT owner {named} AND owner != 0 AND is_temporary = 0", *names):
            self._sql.give_way()
            self.in_memory(query, user, names)
        is_apart = "(owner = 0 OR is_temporary = 1)"
        for (thread,) in self._sql(f"SELECT id {named} AND {is_apart}", *names):
            self._sql.give_way()
            for size, indexed in self._sql(f"SELECT size, indexed {named} AND {is_apart} AND id = ?", *names, thread):
                rows = self._rows(thread, size=size, indexed=indexed)
                self._gather(IndexReader().corpus(rows, records.latest(rows).transcript), query, None)

    def hits(self, offset: int, *, is_exact: bool) -> list[Hit]:
        """Without any whose thread was deleted since it was searched."""
        hits = []
        statement = "SELECT name FROM unfray_threads WHERE id = ? AND name < ?"
        for found in self.found[offset:]:
            self._sql.give_way()
            for (name,) in self._sql(statement, found.thread, hidden.MARK):
                (message,) = self._rows(found.thread).peek([found.row])
                thread_id = name.decode(errors="surrogatepass")
                hit = Hit(
                    thread_id=thread_id, position=found.position, message=message, score=found.score, is_exact=is_exact
                )
                hits.append(hit)
        return hits

    def _gather(self, corpus: Corpus, query: Query, threads: Collection[int] | None) -> None:
        if found := _best_in(corpus, query, self._count, threads):
            self.found = heapq.nlargest(self._count, self.found + found)

    def _rows(self, thread: int, **columns: Any) -> Rows:
        return Rows(self._sql, self._codec, thread, "", **columns)


def _best_in(corpus: Corpus, query: Query, count: int, threads: Collection[int] | None) -> list[Found]:
    """The best messages of these threads, or of all. Each counts as its best passage."""
    entries, within = corpus.catalog.entries, corpus.catalog.places.position >= 0
    if threads is not None:
        within &= np.isin(entries.thread, list(threads))
    scores = corpus.by_coverage(query, within)
    matching = np.flatnonzero(scores)
    columns = [each[matching] for each in (scores, entries.minute, entries.thread, corpus.catalog.places.position)]
    best: dict[tuple[int, int], Found] = {}
    for at in np.lexsort(columns[::-1])[::-1]:
        if len(best) >= count:
            break
        score, minute, thread, position = (column[at].item() for column in columns)
        best.setdefault((thread, position), Found(score, minute, thread, position, int(entries.row[matching[at]])))
    return list(best.values())
