"""Recall by meaning. Each message is embedded once: the store keeps its vector, or else this process does."""

import logging

import numpy as np
from langchain_core.embeddings import Embeddings

from unfray.cache import LRUCache
from unfray.memory.transcript import Transcript
from unfray.messages.marks import as_seen
from unfray.store.branch import Branch
from unfray.store.ranking import searchable
from unfray.sync_bridge import call_sync_or_async, offload

_BATCH, _LONGEST, _BEST, _REMEMBERED = 64, 2000, 400, 100_000
_OVERHEAD = 200  # the bytes that a vector's key and place take

log = logging.getLogger("unfray")


class SemanticSearch:
    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._name = str(getattr(embeddings, "model", None) or getattr(embeddings, "model_name", ""))
        # By text, for threads without a store.
        self._vectors: LRUCache[bytes] = LRUCache(_REMEMBERED, max_bytes=64_000_000)

    async def scores(self, transcript: Transcript, question: str, before: int) -> dict[int, float]:
        """From 0 to 1, for the messages nearest to the question. Without them, keywords still work."""
        embed = self._embeddings
        try:
            asked = np.array(
                await call_sync_or_async(embed.embed_query, embed.aembed_query, question[:_LONGEST]), np.float32
            )
            vectors = await self._vectors_of(transcript, before, f"{type(embed).__name__}/{self._name}/{len(asked)}")
        except Exception as error:
            log.warning("Embedding failed with %s, so this turn recalls by keywords alone.", type(error).__name__)
            return {}
        matrix = np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), -1).astype(np.float32)
        likeness = matrix @ asked / (np.linalg.norm(matrix, axis=1) + 1e-9)
        usual = np.median(likeness) if len(likeness) > 8 else likeness.min()
        scaled = (likeness - usual) / (likeness.max() - usual + 1e-9)
        return {int(at): float(scaled[at]) for at in np.argsort(-scaled)[:_BEST] if scaled[at] > 0}

    async def _vectors_of(self, transcript: Transcript, before: int, model: str) -> list[bytes]:
        if transcript.branch:
            return await self._from_store(transcript.branch, before, model)
        keys = [hash(searchable(message)) for message in transcript.messages[:before]]
        found = [self._vectors.get(key) or b"" for key in keys]
        for batch in _missing(found):
            for at, vector in (await self._embed(transcript, batch)).items():
                found[at] = vector
                self._vectors.put(keys[at], vector, len(vector) + _OVERHEAD)
        return found

    async def _from_store(self, branch: Branch, before: int, model: str) -> list[bytes]:
        """A vector is of the stored message, since both sides of a play use it.

        The store holds the cache too, so that it goes with a deleted thread.
        """
        thread, rows = await offload(branch.rows, before)
        numbers, cache = list(rows), branch.store._cache.vectors
        cached_model, known = cache.get(thread) or (model, {})
        known = dict(known) if cached_model == model else {}
        if lacking := [seq for seq in numbers if seq not in known]:
            known |= await offload(branch.vectors, model, lacking)
        for batch in _missing([known.get(seq, b"") for seq in numbers]):
            made = {numbers[at]: vector for at, vector in (await self._embed(branch, batch)).items()}
            await offload(branch.keep_vectors, model, made)
            known |= made
        cache.put(thread, (model, known), sum(map(len, known.values())) + len(known) * _OVERHEAD)
        return [known[seq] for seq in numbers]

    async def _embed(self, source: Transcript | Branch, positions: list[int]) -> dict[int, bytes]:
        batch = await offload(source.read, positions)
        texts = [searchable(as_seen(message)).strip()[:_LONGEST] or "." for message in batch.values()]
        made = await call_sync_or_async(self._embeddings.embed_documents, self._embeddings.aembed_documents, texts)
        return {
            at: np.round(vector * 127 / (np.abs(vector).max() + 1e-9)).astype(np.int8).tobytes()
            for at, vector in zip(batch, np.array(made, np.float32), strict=True)
        }


def _missing(vectors: list[bytes]) -> list[list[int]]:
    """The positions that have no vector yet, in batches."""
    missing = [at for at, vector in enumerate(vectors) if not vector]
    return [missing[start : start + _BATCH] for start in range(0, len(missing), _BATCH)]
