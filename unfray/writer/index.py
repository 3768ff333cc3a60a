"""A book's texts as recall searches them. Each text is cut and tokenised once, wherever it then stands in the book."""

import zlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from langchain_core.messages import AIMessage

from unfray.memory.clock import Clock
from unfray.memory.query import Query, first_terms
from unfray.memory.ranking import best_first, keyword_scores, relevance
from unfray.search.bm25 import Corpus, Scores
from unfray.search.catalog import Catalog
from unfray.search.passages import NO_POSTINGS, Entries, Passages, passages_of, spans_of_size
from unfray.writer.memo import memoized

_PASSAGE_BYTES = 400  # a few sentences. A prompt has room for little, and a chapter calls for many things
_NO_CLOCK = Clock(None, datetime.min)  # a story's dates are not those of its writing


class Document(NamedTuple):
    """A text in passages, which make up all of it."""

    texts: list[str]
    passages: Passages


def _number(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace"))


def _document(texts: list[str]) -> Document:
    return Document(texts, passages_of(((0, row, AIMessage(text)) for row, text in enumerate(texts)), _number))


def _cut(text: str) -> list[str]:
    return [text[start:stop] for start, stop in spans_of_size(text, _PASSAGE_BYTES)]


prose = memoized(lambda text: _document(_cut(text)), max_bytes=64_000_000)
_lines = memoized(lambda text: _document(text.split("\n") if text else []))


def listing(lines: Iterable[str]) -> Document:
    """Each line is a passage."""
    return _lines("\n".join(" ".join(line.split()) for line in lines))


class Index:
    """Passages are numbered through all the documents. Each document is a sitting, as recall would say."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.texts: list[str] = []
        self.document_of: list[int] = []
        tables, postings = [np.empty((len(Entries._fields), 0), np.int32)], [NO_POSTINGS]
        for number, (texts, passages) in enumerate(documents):
            postings.append(passages.postings_from(len(self.texts)))
            tables.append(passages.entries)
            rows = Entries(*passages.entries).row.tolist()
            self.texts += (texts[row] for row in rows)
            self.document_of += [number] * len(rows)
        table, catalog = np.concatenate(tables, axis=1), Catalog()
        Entries(*table).thread[:] = self.document_of
        catalog.add(Passages(table, np.concatenate(postings)))
        catalog.show({number: ((0, len(each.texts)),) for number, each in enumerate(documents)})
        self._corpus, self._all = Corpus(catalog, _number, 0), np.ones(len(self.texts), bool)

    def matching(self, text: str, count: int) -> list[int]:
        """The passages that best match the text's own terms, the best first. Of equal ones, the latest comes first."""
        return _best(keyword_scores(self._corpus, _query(text), self._all), count)

    def recalled(self, text: str, context: str, count: int) -> list[int]:
        """As `matching`, by the whole of recall's ranking."""

        def texts_of(numbers: Sequence[int]) -> list[str]:
            return [self.texts[number] for number in numbers]

        return _best(relevance(self._corpus, _query(text, context), self._all, texts_of, None), count)


def _query(text: str, context: str = "") -> Query:
    own = first_terms(text)
    return Query(text, own, (), _NO_CLOCK, [term for term in first_terms(context) if term not in own], False)


def _best(scores: Scores, count: int) -> list[int]:
    return list(best_first(scores, count).tolist())
