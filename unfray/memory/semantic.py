"""Recall by meaning. Each passage is embedded once: in the turn if few are new, and else in the background."""

import logging
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np
from langchain_core.embeddings import Embeddings

from unfray.cache import LRUCache
from unfray.errors import StoreError
from unfray.memory import background
from unfray.memory.backlog import StateBacklog, StoredBacklog
from unfray.memory.embedder import Embedder
from unfray.memory.recall import Meaning, Reach
from unfray.memory.transcript import Transcript
from unfray.memory.withheld import Withheld
from unfray.search.bm25 import Corpus, Scores
from unfray.search.signs import Matrix, unit
from unfray.store.branch import Branch
from unfray.store.saver import Saver
from unfray.sync_bridge import offload, run_sync

Backlog = StoredBacklog | StateBacklog

_IN_TURN = 1000  # the most passages that a turn waits for
_CANDIDATES, _SCORED = 400, 200  # the passages whose vectors are compared exactly, and those that gain by it

log = logging.getLogger("unfray")


class SemanticSearch:
    def __init__(self, embeddings: Embeddings) -> None:
        self._embedder = Embedder(embeddings)
        self._remembered: LRUCache[Matrix] = LRUCache(100_000, max_bytes=64_000_000)  # for threads without a store

    async def meaning(
        self, transcript: Transcript, question: str, reach: Reach, withheld: Withheld | None = None
    ) -> Meaning | None:
        """Whatever fails here, keywords still work. `withheld` names refused messages that no store knows of."""
        try:
            asked = await self._embedder.question(question)
            backlog = await offload(self._backlog, transcript, reach, withheld or {}, asked.size)
        except Exception as error:
            log.warning("Embedding failed with %s, so this turn recalls by keywords alone.", type(error).__name__)
            return None
        try:
            await self._catch_up(backlog, asked.size)
        except Exception as error:
            _warn_of_backlog(error)
        return partial(_scores, backlog, asked)

    def _backlog(self, transcript: Transcript, reach: Reach, withheld: Withheld, dimensions: int) -> Backlog:
        if transcript.branch:
            return StoredBacklog(transcript.branch, reach, withheld, self._embedder.name(dimensions), dimensions)
        return StateBacklog(transcript, reach, withheld, self._remembered)

    async def _catch_up(self, backlog: Backlog, dimensions: int) -> None:
        if backlog.size > _IN_TURN or (backlog.size and background.is_busy(backlog.subject)):
            job = _job(backlog, self._embedder.for_another_thread(), dimensions)
            background.start(backlog.subject, backlog.name, job)
        else:
            await _fill(backlog, self._embedder, dimensions)


def embed_backlog(store: Saver, embeddings: Embeddings, thread_id: str) -> int:
    """Embed now whatever has no vector yet, in a thread and in its owner's other threads.

    Gives how many passages it embedded. If the model fails, its error is raised, and what was done is kept.
    """
    embedder = Embedder(embeddings)
    dimensions = run_sync(embedder.question(".")).size
    everything = Reach(sys.maxsize, across_threads=True)
    backlog = StoredBacklog(Branch(store, str(thread_id)), everything, {}, embedder.name(dimensions), dimensions)
    background.wait_for(backlog.subject)
    return run_sync(_fill(backlog, embedder, dimensions))


async def _fill(backlog: Backlog, embedder: Embedder, dimensions: int) -> int:
    embed = partial(embedder.passages, dimensions=dimensions)
    return sum([await backlog.fill(batch, embed) for batch in backlog.batches()])


def _job(backlog: Backlog, embedder: Embedder, dimensions: int) -> background.Job:
    """If it fails, the next turn starts another."""

    async def embed(texts: Sequence[str]) -> Matrix:
        if background.is_exiting():
            raise StoreError("The process is ending.")
        return await embedder.passages(texts, dimensions)

    try:
        for batch in backlog.batches():
            yield run_sync(backlog.fill(batch, embed))
    except StoreError as error:  # it was closed, or else the next turn will say what is wrong with it
        log.debug("Embedding in the background has stopped. %s", error)
    except Exception as error:
        _warn_of_backlog(error)


def _scores(backlog: Backlog, asked: Matrix, corpus: Corpus) -> Scores:
    """1 for the nearest passage, and 0 for one that is no nearer than most. No fixed scale fits all models."""
    scores = np.zeros(len(corpus.catalog))
    if found := backlog.nearest(corpus, asked, _CANDIDATES):
        likeness = np.einsum("ij,j->i", unit(np.array(list(found.values()))), unit(asked)[0])
        usual = np.sort(likeness)[::-1][min(len(found) // 2, _SCORED) if len(found) > 8 else -1]
        scores[list(found)] = np.maximum(likeness - usual, 0) / (likeness.max() - usual + 1e-6)
    return scores


def _warn_of_backlog(error: Exception) -> None:
    log.warning("Embedding failed with %s, so some messages are recalled by keywords alone.", type(error).__name__)
