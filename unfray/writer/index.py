"""A book's texts as recall searches them. Each text is cut and tokenised once, wherever it then stands in the book."""

import re
import zlib
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from langchain_core.messages import AIMessage

from unfray.memory.query import first_terms
from unfray.memory.ranking import best_first
from unfray.search.bm25 import Corpus
from unfray.search.catalog import Catalog
from unfray.search.passages import NO_POSTINGS, Entries, Passages, passages_of, spans_of_size
from unfray.text import terms
from unfray.writer.memo import memoized

_PASSAGE_BYTES, _SHORTEST_BYTES = 400, 24
_SENTENCE_END = re.compile(r"""(?:[。！？…]+[”’」』）]*|[.!?]+["'”’)*]*(?=\s)|\n)\s*""")
_HAN = re.compile("[\u3400-\u9fff]+")
_CONTEXT = 0.15  # the weight of a term of the context, where the text's own has 1


class Document(NamedTuple):
    """A text in passages, which make up all of it."""

    texts: list[str]
    passages: Passages


def _number(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace"))


def _with_pairs(text: str) -> str:
    """Adds a word for each two that stand together, so that "brass key" finds that key and not all that is brass.

    Chinese has such pairs among its terms already.
    """
    words = [term for term in terms(_HAN.sub("", text)) if term.isalpha()]
    return " ".join([text, *map("0".join, pairwise(words))])


def _document(texts: list[str]) -> Document:
    said = ((0, row, AIMessage(_with_pairs(text))) for row, text in enumerate(texts))
    return Document(texts, passages_of(said, _number))


def _cut(text: str) -> list[str]:
    return [text[start:stop] for start, stop in spans_of_size(text, _PASSAGE_BYTES)]


def _sentences(text: str) -> list[str]:
    """One that is very short, as in dialogue, goes with the next. One that is very long is cut."""
    found, start = [], 0
    for stop in [*(end.end() for end in _SENTENCE_END.finditer(text)), len(text)]:
        if len(text[start:stop].encode(errors="replace")) >= _SHORTEST_BYTES or start < stop == len(text):
            found += _cut(text[start:stop])
            start = stop
    return found


prose = memoized(lambda text: _document(_cut(text)), max_bytes=64_000_000)
by_sentence = memoized(lambda text: _document(_sentences(text)), max_bytes=64_000_000)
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
        """The passages that best match the text, the best first. Of equal ones, the latest comes first."""
        return list(self.scored(text, "", count))

    def scored(self, text: str, context: str, count: int) -> dict[int, float]:
        """As `matching`, with scores that are higher for rarer words. The context only ranks what the text finds."""
        own = dict.fromkeys(first_terms(_with_pairs(text)), 1.0)
        scores = self._corpus.scores(own, self._all)
        if further := {term: _CONTEXT for term in first_terms(context) if term not in own}:
            scores += self._corpus.scores(further, self._all) * (scores > 0)
        return {number: float(scores[number]) for number in best_first(scores, count).tolist()}
