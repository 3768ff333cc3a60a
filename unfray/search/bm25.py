"""BM25 for passages, and for the sittings that they belong to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unfray.search.catalog import Catalog
from unfray.search.passages import NO_POSTINGS, Numbering, Postings, entry_of, of_terms

Scores: TypeAlias = NDArray[np.floating]  # one for each entry of a catalog
Mask: TypeAlias = NDArray[np.bool_]
LookUp: TypeAlias = Callable[[Mapping[int, float], float], list[Postings]]

_K1, _B = 1.2, 0.5
_LEAST_USUAL_LENGTH = 20  # among very short messages, an ordinary sentence must not count as long


class Matches(NamedTuple):
    passages: Scores
    sittings: Scores  # at the number of each sitting's first entry


class _Occurrences(NamedTuple):
    """Each term in each document that holds it."""

    weights: Scores  # of the query's terms
    term: np.ndarray  # its place among them
    document: np.ndarray
    times: np.ndarray


@dataclass(frozen=True)
class Corpus:
    """What one search reads. It is valid only within the block that gave it."""

    catalog: Catalog
    number: Numbering
    thread: int  # the key of the thread that searches
    # The postings of the catalog's indexed entries, for weighted terms. See `affordable` for its second argument.
    look_up: LookUp = lambda weights, most: []

    def scores(self, query: Mapping[str, float], within: Mask, most_postings: float = np.inf) -> Scores:
        """Of the passages, among some of those that are shown."""
        return self._of_passages(self._occurrences(query, within, most_postings), within)

    def by_coverage(self, query: Mapping[str, float], within: Mask) -> Scores:
        """The number of terms that a passage holds, and its score as a fraction.

        A term's rarity differs from corpus to corpus, so scores alone would put half a match above a whole one.
        """
        found = self._occurrences(query, within, np.inf)
        scores = self._of_passages(found, within).astype(np.float64)
        covered: Scores = np.bincount(found.document, minlength=len(within)) + scores / (1 + scores)
        return covered

    def matches(self, query: Mapping[str, float], within: Mask, most_postings: float) -> Matches:
        """As `scores`, and for their sittings too."""
        found = self._occurrences(query, within, most_postings)
        return Matches(self._of_passages(found, within), self._of_sittings(found, within))

    def _occurrences(self, query: Mapping[str, float], within: Mask, most_postings: float) -> _Occurrences:
        weights = dict(sorted((self.number(term), weight) for term, weight in query.items()))
        indexed = self.look_up(weights, most_postings)
        postings = np.concatenate([NO_POSTINGS, *indexed, *of_terms(self.catalog.postings, weights)])
        postings = postings[within[entry_of(postings)]]
        term = np.fromiter(weights, np.uint64).searchsorted(postings >> np.uint64(32))
        count = (postings & np.uint64(3)) + 1.0
        return _Occurrences(np.fromiter(weights.values(), float), term, entry_of(postings), count)

    def _of_passages(self, found: _Occurrences, within: Mask) -> Scores:
        lengths, passages = self.catalog.entries.terms, int(np.count_nonzero(within))
        usual = max((lengths * within).sum() / (passages or 1), _LEAST_USUAL_LENGTH)
        return _summed(found, lengths[found.document] / usual, passages, len(within))

    def _of_sittings(self, found: _Occurrences, within: Mask) -> Scores:
        places = self.catalog.places
        pairs, count = np.unique(found.term << 32 | places.sitting[found.document], return_counts=True)
        by_sitting = _Occurrences(found.weights, pairs >> 32, pairs & 2**32 - 1, count)
        sittings = int(np.count_nonzero(within & (places.previous < 0))) + 1  # and one whose start is left out
        return _summed(by_sitting, 1.0, sittings, len(within))


def affordable(weights: Mapping[int, float], counts: Mapping[int, int], most_postings: float) -> list[int]:
    """The terms that a search reads: the rarest for their weight, while their postings stay within the limit."""
    chosen: list[int] = []
    for term in sorted(weights, key=lambda term: counts[term] / weights[term]):
        if counts[term] <= most_postings or not chosen:
            chosen.append(term)
            most_postings -= counts[term]
    return chosen


def _summed(found: _Occurrences, length: Scores | float, documents: int, size: int) -> Scores:
    """BM25. `length` is that of each occurrence's document, where the usual one has 1."""
    holders = np.bincount(found.term, minlength=len(found.weights))
    rarity = np.log1p((np.maximum(documents - holders, 0) + 0.5) / (holders + 0.5))
    saturation = found.times * (_K1 + 1) / (found.times + _K1 * (1 - _B + _B * length))
    scores = np.zeros(size, np.float32)
    np.add.at(scores, found.document, ((found.weights * rarity)[found.term] * saturation).astype(np.float32))
    return scores
