"""Recall by meaning."""

from langchain_core.embeddings import Embeddings

from unfray.memory.recall import Meaning, Reach
from unfray.memory.transcript import Transcript


class SemanticSearch:
    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings

    async def meaning(self, transcript: Transcript, question: str, reach: Reach) -> Meaning | None:
        return None
