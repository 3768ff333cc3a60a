"""Vectors on disk, by their text, so that a benchmark embeds its data only once."""

import hashlib
import sqlite3
from array import array
from contextlib import closing
from pathlib import Path

from langchain_core.embeddings import Embeddings


class VectorCache(Embeddings):
    """A file holds the vectors of one model, which must embed a question as it does any other text."""

    def __init__(self, embeddings: Embeddings, file: Path) -> None:
        self._embeddings, self._file = embeddings, file

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        keys = {text: hashlib.sha256(text.encode(errors="replace")).digest() for text in texts}
        with closing(sqlite3.connect(self._file, timeout=60)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, body BLOB)")
            select = "SELECT body FROM vectors WHERE key = ?"
            found = {text: body for text, key in keys.items() for (body,) in db.execute(select, [key])}
            if new := [text for text in keys if text not in found]:
                for text, vector in zip(new, self._embeddings.embed_documents(new), strict=True):
                    found[text] = array("f", vector).tobytes()
                db.executemany("REPLACE INTO vectors VALUES (?, ?)", [(keys[text], found[text]) for text in new])
        return [array("f", found[text]).tolist() for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]
