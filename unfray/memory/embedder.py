"""Calling an embedding model, from a turn or from a background thread."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace

import numpy as np
from langchain_core.embeddings import Embeddings

from unfray.errors import ConfigError
from unfray.search.signs import Matrix
from unfray.sync_bridge import call_sync_or_async, call_user_code, is_blocking

_LONGEST = 2000  # characters of a text


@dataclass(frozen=True)
class Embedder:
    embeddings: Embeddings
    loop: asyncio.AbstractEventLoop | None = None  # of the turn that handed work to another thread

    def name(self, dimensions: int) -> str:
        """Vectors are stored under it."""
        model = getattr(self.embeddings, "model", None) or getattr(self.embeddings, "model_name", "")
        return f"{type(self.embeddings).__name__}/{model}/{dimensions}"

    def for_another_thread(self) -> "Embedder":
        return self if is_blocking() else replace(self, loop=asyncio.get_running_loop())

    async def question(self, text: str) -> Matrix:
        model, text = self.embeddings, _sendable(text)
        try:
            vector = await call_sync_or_async(model.embed_query, model.aembed_query, text)
        except NotImplementedError:
            vector = await call_user_code(model.aembed_query, text)
        return _in_8_bits([vector])

    async def passages(self, texts: Sequence[str], dimensions: int) -> Matrix:
        model, texts = self.embeddings, list(map(_sendable, texts))
        try:
            vectors = await call_sync_or_async(model.embed_documents, model.aembed_documents, texts)
        except Exception as error:
            if not self.loop and not isinstance(error, NotImplementedError):
                raise
            made = self._on_loop(texts)
            vectors = made if made else await call_user_code(model.aembed_documents, texts)
        if (matrix := _in_8_bits(vectors)).shape != (len(texts), dimensions):
            raise ConfigError(f"The embedding model must give one vector of {dimensions} numbers for each text.")
        return matrix

    def _on_loop(self, texts: list[str]) -> list[list[float]] | None:
        """An async client may be bound to the turn's loop. None if that has stopped."""
        if not self.loop or not self.loop.is_running():
            return None
        future = asyncio.run_coroutine_threadsafe(self.embeddings.aembed_documents(texts), self.loop)
        while self.loop.is_running() and not future.done():
            wait([future], timeout=0.1)
        return future.result() if future.done() and not future.cancelled() else None


def _sendable(text: str) -> str:
    return text.strip()[:_LONGEST].encode(errors="replace").decode() or "."


def _in_8_bits(vectors: Sequence[Sequence[float]]) -> Matrix:
    matrix = np.nan_to_num(np.array(vectors, np.float32), posinf=0, neginf=0)
    scaled: Matrix = np.round(matrix * 127 / (np.abs(matrix).max(axis=1, keepdims=True) + 1e-9)).astype(np.int8)
    return scaled
